/** One look for every state that the API reports. */

import { h } from "./dom.js";
import { words } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {"neutral" | "busy" | "attention" | "good" | "bad"} Tone */

/** @type {Record<string, [Tone, import("./icons.js").IconName]>} */
const LOOKS = {
  RUNNING: ["busy", "spinner"],
  STARTED: ["busy", "spinner"],
  ACTIVE: ["busy", "goal"],
  WAITING: ["attention", "clock"],
  STOPPING: ["attention", "stopped"],
  UNKNOWN: ["attention", "alert"],
  ABANDONED: ["attention", "alert"],
  COMPLETED: ["good", "done"],
  SUCCEEDED: ["good", "done"],
  ACHIEVED: ["good", "done"],
  DONE: ["good", "done"],
  SENT: ["good", "done"],
  FAILED: ["bad", "failed"],
  REJECTED: ["bad", "failed"],
  PAUSED: ["neutral", "paused"],
  SUSPENDED: ["neutral", "paused"],
  STOPPED: ["neutral", "stopped"],
  CANCELLED: ["neutral", "struck"],
  CLOSED: ["neutral", "struck"],
  SKIPPED: ["neutral", "struck"],
  REPLACED: ["neutral", "forward"],
};

/** @param {string} state */
const look = (state) => LOOKS[state] ?? ["neutral", "ring"];

/** @param {string} state */
export const toneOf = (state) => look(state)[0];

/** @param {string} state */
export const badge = (state) => h("span.badge", { "data-tone": toneOf(state) }, icon(look(state)[1]), words(state));

/** The icon alone, named for screen readers and on hover. @param {string} state */
export const mark = (state) =>
  h(
    "span.state-icon",
    { "data-tone": toneOf(state), role: "img", "aria-label": words(state), title: words(state) },
    icon(look(state)[1]),
  );
