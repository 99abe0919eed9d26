/** The one modal dialog. It holds a form, and closes once the form's change is accepted. */

import { h } from "./dom.js";
import { form } from "./form.js";
import { redraw, redrawing } from "./screen.js";

/**
 * @typedef {object} Dialog
 * @property {string} title
 * @property {string} [intro]
 * @property {() => import("./dom.js").Child} [fields]
 * @property {string} confirm The label of the button that submits.
 * @property {boolean} [dangerous]
 * @property {(data: FormData) => Promise<unknown>} submit
 */

/** @type {Dialog | null} */
let current = null;
let opened = 0;

/** @param {Dialog} dialog */
export function openDialog(dialog) {
  current = dialog;
  opened += 1;
  redraw();
}

export const closeDialog = () => document.querySelector("dialog")?.close();

export function dialogView() {
  if (!current) return null;
  const dialog = current;
  return h(
    "dialog",
    {
      key: opened,
      "aria-label": dialog.title,
      mounted: (/** @type {HTMLDialogElement} */ element) => element.showModal(),
      onclose: redrawing(() => current === dialog && (current = null)),
    },
    h("h2", dialog.title),
    dialog.intro && h("p.quiet", dialog.intro),
    form((data) => dialog.submit(data).then(() => current === dialog && closeDialog()), dialog.fields?.(), [
      h("button.button", { type: "button", onclick: closeDialog }, "Close"),
      h(dialog.dangerous ? "button.button.danger" : "button.button.primary", dialog.confirm),
    ]),
  );
}
