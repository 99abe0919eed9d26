/** Forms. The browser holds what is typed, and a refusal is shown beside it without clearing it. */

import { h } from "./dom.js";

/** @import { Child, Props } from "./dom.js" */

/**
 * @param {(data: FormData) => Promise<unknown>} submit Gets the pressed button's name and value too.
 * @param {Child} fields @param {Child} buttons
 */
export function form(submit, fields, buttons) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  async function onsubmit(event) {
    event.preventDefault();
    const { target } = event;
    const problem = /** @type {Element} */ (target.querySelector(".problem"));
    if (target.ariaBusy) return;
    target.ariaBusy = "true";
    problem.textContent = "";
    try {
      await submit(new FormData(target, event.submitter));
    } catch (error) {
      problem.textContent = /** @type {Error} */ (error).message;
    } finally {
      target.ariaBusy = null;
    }
  }
  return h(
    "form.stack",
    { onsubmit, onkeydown, onclick },
    fields,
    h("p.problem", { role: "alert" }),
    h(".controls", buttons),
  );
}

/**
 * Ctrl+Enter submits, as does Enter in a box that looks like one line. Neither ever chooses between two decisions.
 * @param {KeyboardEvent & { target: Element, currentTarget: HTMLFormElement }} event
 */
function onkeydown(event) {
  if (event.key !== "Enter" || event.isComposing) return;
  const inLine =
    event.target.matches("input:not([type=file])") || (event.target.matches("[data-line]") && !event.shiftKey);
  if (!inLine && !event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  if (!event.currentTarget.querySelector("button[name]")) event.currentTarget.requestSubmit();
}

/** The second click of a double click may land on another wait, which has just moved up. @param {MouseEvent} event */
function onclick(event) {
  if (event.detail > 1 && event.target instanceof HTMLButtonElement) event.preventDefault();
}

/** A form that is only a button. @param {string} label @param {() => Promise<unknown>} act @param {string} [look] */
export const actionButton = (label, act, look = "") => form(act, null, h(`button.button${look}`, label));

/** @param {string} label @param {Child} control @param {Child} [hint] */
export const field = (label, control, hint) =>
  h(".field", { key: label }, h("label", h("span", label), control), hint && h("small", hint));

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

/** @param {string} name @param {string} label @param {Props} [props] */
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
