/** Draws the whole console from its state, at most once a frame. */

import { patch } from "./dom.js";

/** @type {() => import("./dom.js").Child} */
let view = () => null;
/** @type {import("./dom.js").Drawn[]} */
let drawn = [];
let scheduled = false;

/** Dispatches "drawn" each time that the page has been brought up to date. */
export const drawing = new EventTarget();

/** @param {typeof view} root */
export function mount(root) {
  view = root;
  setInterval(redraw, 1000); // Durations and "2 min ago" move by themselves.
  redraw();
}

export function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    drawn = patch(document.body, view(), drawn);
    drawing.dispatchEvent(new Event("drawn"));
  });
}

/** Makes a handler that redraws after it has changed some state. @param {(event: any) => unknown} change */
export const redrawing = (change) => (/** @type {Event} */ event) => {
  change(event);
  redraw();
};
