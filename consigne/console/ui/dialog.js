/** The one modal dialog. It holds a form, and closes once the form's change is accepted. */

import { h } from "./dom.js";
import { discardButton, form } from "./form.js";
import { redraw, redrawing } from "./screen.js";

/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} Dialog
 * @property {string} title
 * @property {string} [intro]
 * @property {() => Child} [fields]
 * @property {import("./drafts.js").Draft} [draft] Keeps what was typed when the dialog is closed.
 * @property {string | (() => Child)} [confirm] The label of the button that submits, or else the buttons.
 * @property {boolean} [dangerous]
 * @property {import("./form.js").Submit} [submit] Without it, the dialog only informs.
 */

/** @type {Dialog | null} */
let current = null;
let opened = 0;

/** @param {Dialog} dialog */
export function openDialog(dialog) {
  dialog.draft?.reopen();
  current = dialog;
  opened += 1;
  redraw();
}

export const closeDialog = () => document.querySelector("dialog")?.close();

/** For when the whole page goes, and with it the dialog's element. */
export const forgetDialog = () => (current = null);

export function dialogView() {
  if (!current) return null;
  const dialog = current;
  const { draft, confirm } = dialog;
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
    form(
      async (data, sending) => dialog.submit?.(data, sending).then(() => current === dialog && closeDialog()),
      dialog.fields?.(),
      [
        draft && discardButton(draft),
        h("button.button", { type: "button", onclick: closeDialog }, "Close"),
        typeof confirm === "string"
          ? h(dialog.dangerous ? "button.button.danger" : "button.button.primary", confirm)
          : confirm?.(),
      ],
      { draft },
    ),
  );
}
