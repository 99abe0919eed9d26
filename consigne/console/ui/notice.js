/** A message that floats over the page, so that it moves nothing. It stays until it is dismissed or the page is left. */

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { redraw } from "./screen.js";

let shown = "";

/** @param {string} text */
export function showNotice(text) {
  shown = text;
  redraw();
}

const dismiss = () => showNotice("");
addEventListener("hashchange", dismiss);

export const noticeView = () =>
  h(
    ".notice",
    { role: "status" },
    shown && [h("span", shown), h("button.tool", { "aria-label": "Dismiss", onclick: dismiss }, icon("close"))],
  );
