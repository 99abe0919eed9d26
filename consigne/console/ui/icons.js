/** Line icons on a 16-unit grid. They decorate: the text beside one carries the meaning. */

import { h } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

const PATHS = {
  ring: RING,
  spinner: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  paused: `${RING}M6.4 5.9v4.2M9.6 5.9v4.2`,
  stopped: `${RING}M6.25 6.25h3.5v3.5h-3.5z`,
  done: `${RING}M5.4 8.2l1.8 1.8 3.4-3.8`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  struck: `${RING}M5.5 8h5`,
  forward: `${RING}M5.25 8h5.25M8.5 5.75L10.75 8 8.5 10.25`,
  alert: `${RING}M8 5v3.4M8 10.9v.1`,
  tasks: "M6 4h8M6 8h8M6 12h8M2.5 4h.1M2.5 8h.1M2.5 12h.1",
  inbox: "M2 9l1.8-5.5h8.4L14 9v3.5H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  chat: "M2 3h12v8H7.5L4.5 13.75V11H2z",
  goal: `${RING}M8 5.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 1 0 0-5`,
  chart: "M3.5 13.5v-5M8 13.5v-11M12.5 13.5v-8",
  code: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  up: "M8 13V3M4 7l4-4 4 4",
  chevron: "M6 4l4 4-4 4",
  file: "M4 1.75h5l3.25 3.25v9.25H4zM9 1.75V5h3.25",
  theme: "M13.5 9.5A5.75 5.75 0 1 1 6.5 2.5a5 5 0 0 0 7 7",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  h(`svg.icon.icon-${name}`, { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: PATHS[name] }));
