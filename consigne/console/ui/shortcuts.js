/** Keyboard shortcuts. A key clicks the element that names it in `aria-keyshortcuts`. */

/** A key pressed this soon after typing is never a shortcut: the field may have just been locked or removed. */
const TYPING_MS = 1500;
let typedAt = -Infinity;

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const inField = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  const typing = inField || event.timeStamp - typedAt < TYPING_MS;
  if (event.key === "Escape" || event.key === "Tab") typedAt = -Infinity;
  else if (typing) typedAt = event.timeStamp;
  if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("form[aria-busy]")) return;
  const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  target.focus();
  target.click();
}

/** @param {AbortSignal} signal Ends the listening. */
export function listenForShortcuts(signal) {
  addEventListener("keydown", shortcut, { signal });
  addEventListener("pointerdown", () => (typedAt = -Infinity), { signal });
}
