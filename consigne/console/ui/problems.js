/** Shows what is wrong with a form beside the field at fault, or else beside its buttons. */

import { Unreachable } from "../api/http.js";
import { drawing, redraw } from "./screen.js";

/** An error that a form can place. */
export class Problem extends Error {
  /**
   * @param {string} message
   * @param {{ field?: string, code?: import("schema").ErrorCode, blockers?: string[], link?: { href: string, text: string } }} [details]
   *   `field` is a dotted path, such as `contract.sources`.
   */
  constructor(message, { field, code, blockers = [], link } = {}) {
    super(message);
    this.field = field;
    this.code = code;
    this.blockers = blockers;
    this.link = link;
  }
}

const CONTROLS = "input, textarea, select";
let lastId = 0;

/** The field of that path, or else the nearest one that holds it. @param {HTMLFormElement} form @param {string} path */
function fieldAt(form, path) {
  for (const parts = path.split("."); parts[0]; parts.pop()) {
    const name = CSS.escape(parts.join("."));
    const found = form.querySelector(`[data-path="${name}"], [name="${name}"]`)?.closest(".field");
    if (found) return found;
  }
  return form.querySelector(`[name^="${CSS.escape(path)}."]`)?.closest(".field");
}

/** @param {Element} holder A field or a form. @param {string} message @param {Element | null} control */
function write(holder, message, control) {
  const place = /** @type {HTMLElement} */ (holder.querySelector(":scope > .problem"));
  place.textContent = message;
  place.id ||= `problem-${++lastId}`;
  control?.setAttribute("aria-invalid", "true");
  control?.setAttribute("aria-describedby", place.id);
  for (let fold = holder.closest("details"); fold; fold = fold.parentElement?.closest("details") ?? null)
    fold.open = true;
  return place;
}

/** Brings the first problem into view, and gives its field the focus. @param {HTMLFormElement} form */
function goToFirst(form) {
  /** @type {HTMLElement | null} */ (form.querySelector("[aria-invalid]"))?.focus();
  const scrollToIt = () => form.querySelector(".problem:not(:empty)")?.scrollIntoView({ block: "nearest" });
  // The next drawing can add something above it, such as the change that someone else made.
  drawing.addEventListener("drawn", scrollToIt, { once: true });
  redraw();
}

/** @param {HTMLFormElement} form @param {Error} error */
export function showProblem(form, error) {
  const { field: path, link } = /** @type {Problem} */ (error);
  const field = path ? fieldAt(form, path) : null;
  const place = write(field ?? form, error.message, field?.querySelector(CONTROLS) ?? null);
  place.toggleAttribute("data-unreachable", error instanceof Unreachable);
  if (link) place.append(Object.assign(document.createElement("a"), { href: link.href, textContent: link.text }));
  goToFirst(form);
}

/** Shows what the browser finds wrong, also inside folded sections. Returns whether all is well. @param {HTMLFormElement} form */
export function checkFields(form) {
  const controls = /** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll(CONTROLS));
  const wrong = [...controls].filter((control) => control.willValidate && !control.validity.valid);
  for (const control of wrong) write(control.closest(".field") ?? form, control.validationMessage, control);
  if (wrong.length) goToFirst(form);
  return wrong.length === 0;
}

/** @param {HTMLFormElement} form @param {Element} [edited] Clears only what an edit of this control may have put right. */
export function clearProblems(form, edited) {
  for (const place of form.querySelectorAll(".stack > .problem, .field > .problem")) {
    if (!place.id || (edited && !place.parentElement?.contains(edited))) continue;
    place.textContent = "";
    const control = form.querySelector(`[aria-describedby="${place.id}"]`);
    control?.removeAttribute("aria-invalid");
    control?.removeAttribute("aria-describedby");
  }
}

/** For when the server is back. */
export const clearUnreachable = () =>
  document.querySelectorAll(".problem[data-unreachable]").forEach((place) => (place.textContent = ""));
