/** A message that floats over the page, so that it moves nothing. It stays until it is dismissed or the page is left. */

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { redraw } from "./screen.js";

let shown = "";
let isAboutOutage = false;

/** @param {string} text @param {{ aboutOutage?: boolean }} [options] One about an outage goes once the server is back. */
export function showNotice(text, { aboutOutage = false } = {}) {
  [shown, isAboutOutage] = [text, aboutOutage];
  redraw();
}

export const dismissNotice = () => showNotice("");
export const dismissOutageNotice = () => isAboutOutage && dismissNotice();
addEventListener("hashchange", dismissNotice);

export const noticeView = () =>
  h(
    ".notice",
    { role: "status" },
    shown && [
      h("span", shown),
      h("button.icon-button", { "aria-label": "Dismiss", onclick: dismissNotice }, icon("close")),
    ],
  );
