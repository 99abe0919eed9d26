/**
 * What a person has typed and not yet sent. It is kept for the tab, so it outlasts a reload, a visit to another page
 * and an expired token, and two tabs never overwrite each other's.
 */

import { parseJson } from "../api/json.js";

const PREFIX = "consigne.draft.";
const AUTHOR = "consigne.drafts-by";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** @param {Control} control */
const isTickBox = (control) => control.type === "checkbox" || control.type === "radio";

/** @param {Control} control */
const keyOf = (control) => (control.type === "checkbox" ? `${control.name}=${control.value}` : control.name);

export class Draft {
  /**
   * By name, the values of the controls that the person changed. Any other control shows the page's current data.
   * @type {Record<string, string>}
   */
  values = {};
  /** @type {Record<string, any>} */
  #state = {};
  /** A browser cannot keep these through a reload. @type {File[]} */
  files = [];
  /** Whether the person has changed anything. */
  started = false;
  /** Goes up when the draft is cleared, so that its form is drawn afresh. */
  generation = 0;
  /** @type {WeakSet<Control>} */
  #filled = new WeakSet();

  /** @param {string} key */
  constructor(key) {
    this.key = PREFIX + key;
    const stored = sessionStorage.getItem(this.key);
    if (stored) [this.started, this.values, this.#state] = [true, ...parseJson(stored)];
  }

  /**
   * State that belongs with the typing, such as the rows of a list. Call `save` after changing it.
   * @template T
   * @param {string} name @param {() => T} initial Gives plain JSON data. @returns {T}
   */
  keep(name, initial) {
    return (this.#state[name] ??= initial());
  }

  /** Drops the kept state, so that it starts from the page's current data, unless the person has changed anything. */
  reopen() {
    if (!this.started) this.#state = {};
    return this;
  }

  /** @param {Control} control */
  record(control) {
    if (!control.name) return;
    const unticked = isTickBox(control) && !(/** @type {HTMLInputElement} */ (control).checked);
    this.values[keyOf(control)] = unticked || control.type === "password" ? "" : control.value; // Never store a password.
    this.save();
  }

  /** Whether the person has changed the control of that name. @param {string} name */
  isEdited(name) {
    return name in this.values;
  }

  /** Gives each control that has just been drawn what was typed into it before. @param {HTMLFormElement} form */
  fill(form) {
    for (const control of /** @type {NodeListOf<Control>} */ (form.querySelectorAll("input, textarea, select"))) {
      const typed = this.#filled.has(control) ? undefined : this.values[keyOf(control)];
      this.#filled.add(control);
      if (typed === undefined) continue;
      Object.assign(control, isTickBox(control) ? { checked: typed === control.value } : { value: typed });
      control.closest("details")?.setAttribute("open", "");
    }
  }

  save() {
    this.started = true;
    try {
      sessionStorage.setItem(this.key, JSON.stringify([this.values, this.#state]));
    } catch {
      sessionStorage.removeItem(this.key); // Past the browser's quota. It stays in memory, and no stale copy returns.
    }
  }

  clear() {
    [this.started, this.values, this.#state, this.files] = [false, {}, {}, []];
    this.generation += 1;
    sessionStorage.removeItem(this.key);
  }
}

/** @param {string} key Names the form and what it is about, such as `amend TASK_ID`. */
export function draftOf(key) {
  const draft = drafts.get(key) ?? new Draft(key);
  drafts.set(key, draft);
  return draft;
}

export function clearDrafts() {
  drafts.forEach((draft) => draft.clear());
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}

/** One person's drafts are not shown to the next who signs in on this tab. @param {string} subject */
export function draftsBelongTo(subject) {
  if ((sessionStorage.getItem(AUTHOR) ?? subject) !== subject) clearDrafts();
  sessionStorage.setItem(AUTHOR, subject);
}
