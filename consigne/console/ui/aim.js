/** Notices when a card's button slides under a resting pointer, in place of the one that the person was aiming at. */

import { drawing } from "./screen.js";

/** A hand that has moved this far has aimed again. */
const REAIMED_PX = 8;

let pointer = { x: -1, y: -1 };
/** @type {Element | null} */
let aimedAt = null;
/** The card that held it, kept because a button that is removed no longer knows. @type {Element | null | undefined} */
let aimedCard = null;
/** @type {{ button: Element, x: number, y: number } | null} */
let intruder = null;

const buttonAtPointer = () => document.elementFromPoint(pointer.x, pointer.y)?.closest(".card button") ?? null;

/** @param {Element | null} button */
function aimAt(button) {
  aimedAt = button;
  aimedCard = button?.closest(".card");
}

addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
  pointer = { x, y };
  aimAt(buttonAtPointer());
  if (intruder && Math.hypot(x - intruder.x, y - intruder.y) > REAIMED_PX) intruder = null;
});

drawing.addEventListener("drawn", () => {
  const button = aimedAt && buttonAtPointer();
  if (!button || button === aimedAt) return;
  const onlyRedrawn = button.closest(".card") === aimedCard && button.textContent === aimedAt?.textContent;
  if (!onlyRedrawn) intruder = { button, ...pointer };
  aimAt(button);
});

/** True once for a click that was meant for another button. @param {MouseEvent} event */
export function missedItsAim({ target, detail }) {
  const missed = detail > 0 && Boolean(intruder?.button.contains(/** @type {Node} */ (target)));
  intruder = null;
  return missed;
}
