/** Forms. One is locked while it is being sent, and a refusal is shown beside its cause without clearing anything. */

import { Unreachable } from "../api/http.js";
import { h } from "./dom.js";
import { isMisclick } from "./misclicks.js";
import { dismissNotice, showNotice } from "./notice.js";
import { checkFields, clearProblems, showProblem } from "./problems.js";
import { drawing, redraw, redrawing } from "./screen.js";

/** @import { Child, Props } from "./dom.js" */
/** @import { Control, Draft } from "./drafts.js" */

/**
 * @typedef {object} Sending
 * @property {AbortSignal} signal Aborts when the person cancels, or leaves the form.
 * @property {(text: string | null, fraction?: number) => void} progress Shows a bar with a Cancel button; null hides it.
 *
 * @typedef {(data: FormData, sending: Sending) => Promise<unknown>} Submit Gets the pressed button's name and value too.
 */

/** @type {Map<HTMLFormElement, AbortController>} */
const beingSent = new Map();
/** @type {WeakMap<HTMLFormElement, Draft>} */
const draftsOfForms = new WeakMap();

drawing.addEventListener("drawn", () => {
  for (const [element, sending] of beingSent) if (!element.isConnected) sending.abort();
  for (const element of document.forms) draftsOfForms.get(element)?.fill(element);
});

/** @param {HTMLFormElement} element @param {boolean} locked */
function lock(element, locked) {
  element.ariaBusy = locked ? "true" : null;
  element.querySelector(":scope > .fields")?.toggleAttribute("disabled", locked);
}

/** @param {HTMLFormElement} element @param {string | null} text @param {number} [fraction] */
function showProgress(element, text, fraction = 0) {
  const row = element.querySelector(":scope > .sending");
  if (!row) return;
  row.toggleAttribute("hidden", text === null);
  row.children[0].textContent = text;
  row.children[1].setAttribute("value", String(fraction));
  if (text !== null && !fraction) row.scrollIntoView({ block: "nearest" });
}

/** @param {HTMLFormElement} element @param {HTMLElement | null} submitter @param {Submit} submit @param {Draft} [draft] */
async function send(element, submitter, submit, draft) {
  if (beingSent.has(element)) return;
  clearProblems(element);
  if (!submitter?.hasAttribute("formnovalidate") && !checkFields(element)) return;
  const data = new FormData(element, submitter);
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const sending = new AbortController();
  beingSent.set(element, sending);
  lock(element, true);
  let failure;
  try {
    await submit(data, { signal: sending.signal, progress: (text, part) => showProgress(element, text, part) });
    draft?.clear();
  } catch (error) {
    failure = /** @type {Error} */ (error);
  }
  beingSent.delete(element);
  lock(element, false);
  showProgress(element, null);
  if (document.activeElement === document.body) focused.focus({ preventScroll: true });
  if (failure)
    showProblem(element, failure === sending.signal.reason ? new Error("Cancelled. Nothing was sent.") : failure);
  redraw();
}

/**
 * Name each control by its path in the mutation's input, such as `limits.tokens`, and a refusal finds its field.
 * @param {Submit} submit @param {Child} fields @param {Child} buttons
 * @param {{ draft?: Draft, key?: string }} [options] A new `key` makes it a new form, without the old one's errors.
 */
export function form(submit, fields, buttons, { draft, key } = {}) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  function onsubmit(event) {
    event.preventDefault();
    if (buttons) send(event.target, event.submitter, submit, draft);
  }
  /** @param {Event & { target: Control, currentTarget: HTMLFormElement }} event */
  function oninput({ target, currentTarget }) {
    clearProblems(currentTarget, target);
    draft?.record(target);
    redraw();
  }
  /** @param {HTMLFormElement} element */
  function mounted(element) {
    if (!draft) return;
    draftsOfForms.set(element, draft);
    draft.fill(element);
  }
  const cancel = (/** @type {{ target: any }} */ { target }) => beingSent.get(target.form)?.abort();
  return h(
    "form.stack",
    {
      key: `${key} ${draft?.key} ${draft?.generation}`,
      novalidate: true,
      onsubmit,
      oninput,
      onkeydown,
      onclick,
      mounted,
    },
    fields && [
      h("fieldset.fields.stack", fields),
      h(
        ".sending",
        { hidden: true },
        h("small"),
        h("progress", { "aria-label": "Sent so far" }),
        h("button.button.small", { type: "button", onclick: cancel }, "Cancel"),
      ),
    ],
    h("p.problem", { role: "alert" }),
    h(".controls", buttons),
  );
}

/**
 * Ctrl+Enter submits, as does Enter in a box that looks like one line. Neither submits a form whose buttons
 * are different decisions, such as Approve and Decline. A key that is held down submits only once, because its repeats
 * would also confirm the dialog that the first press opened.
 * @param {KeyboardEvent & { target: Element, currentTarget: HTMLFormElement }} event
 */
function onkeydown(event) {
  const { target, currentTarget } = event;
  if (event.key !== "Enter" || event.isComposing) return;
  const forced = event.ctrlKey || event.metaKey;
  if (!forced && target.matches("[type=checkbox], [type=radio], select")) return event.preventDefault();
  const inLine = target.matches("input:not([type=file])") || (target.matches("[data-line]") && !event.shiftKey);
  if (event.repeat && target.matches("button")) return event.preventDefault();
  if (!inLine && !forced) return;
  event.preventDefault();
  if (!event.repeat && !currentTarget.querySelector("button[name]")) currentTarget.requestSubmit();
}

/** Stops a click that may have been meant for something else. @param {MouseEvent & { currentTarget: HTMLFormElement }} event */
function onclick(event) {
  if (!(event.target instanceof HTMLButtonElement) || event.target.type !== "submit") return;
  if (event.detail > 1) return event.preventDefault();
  if (!isMisclick(event)) return;
  event.preventDefault();
  showProblem(event.currentTarget, new Error("This has just moved under your pointer. Read it, then click again."));
}

/**
 * A lone button's failure is shown as a notice. Beside the button, it would move the others in its row, and would
 * vanish with the button when the page catches up with the change that got in the way.
 * @param {string} label @param {() => unknown} act @returns {Submit}
 */
const withNoticeOnFailure = (label, act) => async () => {
  dismissNotice();
  try {
    await act();
  } catch (error) {
    showNotice(`${label}: ${/** @type {Error} */ (error).message}`, { aboutOutage: error instanceof Unreachable });
  }
};

/** A form that is only a button. @param {string} label @param {() => Promise<unknown>} act @param {string} [look] */
export const actionButton = (label, act, look = "") =>
  form(withNoticeOnFailure(label, act), null, h(`button.button${look}`, label), { key: label });

/**
 * A button that may be refused beforehand. It then stays focusable, so that a keyboard or a finger can bring up the reason.
 * @param {string} label @param {() => unknown} act @param {string | null | undefined} refusal @param {string} [look]
 */
export function guardedButton(label, act, refusal, look = "") {
  const id = `refusal-${label.replaceAll(" ", "-")}`;
  const props = refusal ? { type: "button", "aria-disabled": true, "aria-describedby": id, tabindex: 0 } : {};
  return h(
    ".guarded-button",
    { key: label },
    form(withNoticeOnFailure(label, act), null, h(`button.button${look}`, props, label), { key: refusal ?? "" }),
    refusal && h("span.refusal-reason", { id, role: "tooltip" }, refusal),
  );
}

/** @param {Draft} draft */
export const discardButton = (draft) =>
  draft.started &&
  h("button.text-button.discard", { type: "button", onclick: redrawing(() => draft.clear()) }, "Discard the draft");

/**
 * Controls, with room below them for what is wrong with them.
 * @param {Props} props `data-path` names the part of the input that it holds, if no control's name does.
 * @param {Child[]} body
 */
export const fieldBox = (props, ...body) => h(".field", props, body, h("p.problem", { role: "alert" }));

/** @param {string} label @param {Child} control @param {Child} [hint] @param {Props} [props] */
export const field = (label, control, hint, props) =>
  fieldBox({ key: label, ...props }, h("label", h("span", label), control), hint && h("small", hint));

/** @param {string} name @param {Props} [props] */
export const input = (name, props) => h("input", { name, autocomplete: "off", ...props });

/** @param {string} name @param {Props} [props] */
export const textarea = (name, { value, ...props } = {}) => h("textarea", { name, dir: "auto", ...props }, value);

/** @param {string} name @param {string[][]} options Values and labels. @param {Props} [props] */
export const select = (name, options, { value: chosen, ...props } = {}) =>
  h(
    "select",
    { name, ...props },
    options.map(([value, label]) => h("option", { key: value, value, selected: value === chosen }, label ?? value)),
  );

/** @param {string} name @param {Child} label @param {Props} [props] */
export const checkbox = (name, label, props) =>
  h("label.check", h("input", { type: "checkbox", name, ...props }), label);

/** What was typed, verbatim; null if it is blank. @param {FormData} data @param {string} name */
export function textOf(data, name) {
  const text = String(data.get(name) ?? "");
  return text.trim() ? text : null;
}

/** @param {FormData} data @param {string} name */
export const numberOf = (data, name) => (textOf(data, name) ? Number(data.get(name)) : null);

/** @param {FormData} data @param {string} name */
export const linesOf = (data, name) =>
  (textOf(data, name) ?? "")
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
