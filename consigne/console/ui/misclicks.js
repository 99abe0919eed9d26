/** Notices when a card's button slides under a resting pointer, in place of the one that the person was aiming at. */

import { drawing } from "./screen.js";

/** Once the pointer has moved this far, the person is taken to have seen the new button. */
const REAIMED_PX = 8;

let pointer = { x: -1, y: -1 };
/** The button that the person is aiming at. It is known by its card and label, because a redrawn form has new elements. */
let aim = { card: /** @type {Element | null | undefined} */ (null), label: /** @type {unknown} */ (null) };
/** The button that slid under the pointer, and where the pointer was. @type {{ button: Element, x: number, y: number } | null} */
let intruder = null;

const buttonAtPointer = () => document.elementFromPoint(pointer.x, pointer.y)?.closest(".card button");

function takeAim() {
  const button = buttonAtPointer();
  aim = { card: button?.closest(".card"), label: button?.textContent };
  intruder = null;
}

addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
  pointer = { x, y };
  if (!intruder || Math.hypot(x - intruder.x, y - intruder.y) > REAIMED_PX) takeAim();
});

drawing.addEventListener("drawn", () => {
  const button = aim.card && buttonAtPointer();
  if (!button || button === intruder?.button) return;
  const isAimedAt = button.closest(".card") === aim.card && button.textContent === aim.label;
  intruder = isAimedAt ? null : { button, ...pointer };
});

/** Whether the click was meant for another button. A second click is accepted. @param {MouseEvent} event */
export function isMisclick({ target, detail }) {
  const missed = detail > 0 && Boolean(intruder?.button.contains(/** @type {Node} */ (target)));
  takeAim();
  return missed;
}
