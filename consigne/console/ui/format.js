/** Numbers, times and names, as people read them. */

import { h } from "./dom.js";

const numbers = new Intl.NumberFormat(undefined, { maximumFractionDigits: 9 });
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const days = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });
const clocks = new Intl.DateTimeFormat(undefined, { timeStyle: "long", hourCycle: "h23" });

/** The browser's time zone, such as "Europe/Paris". */
export const ZONE = moments.resolvedOptions().timeZone;

/** @param {number | string} value */
export const number = (value) => numbers.format(/** @type {number} */ (value));

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** `PREPARED_DECISION` becomes "Prepared decision". @param {string} name */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).toLowerCase().replaceAll("_", " ");

/** @param {number} size */
export function bytes(size) {
  const power = size < 1000 ? 0 : Math.min(3, Math.floor(Math.log10(size) / 3));
  return `${Number((size / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB"][power]}`;
}

/** @type {[number, string][]} */
const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];

/** @param {number} seconds @param {boolean} [rough] One unit instead of two. */
export function duration(seconds, rough = false) {
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  const index = UNITS.findIndex(([size]) => seconds >= size);
  if (index < 0) return "0 s";
  const [[size, unit], smaller] = UNITS.slice(index);
  const rest = smaller && !rough ? Math.floor((seconds % size) / smaller[0]) : 0;
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${smaller[1]}` : ""}`;
}

/** @param {string} start @param {string | null} end Null: until now. */
export const elapsed = (start, end) => duration(((end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000);

/** @param {string} at @param {string} text */
const time = (at, text) => h("time", { datetime: at, title: moments.format(new Date(at)) }, text);

/** "5 min ago" or "in 2 h", with the exact moment on hover. @param {string} at */
export function relative(at) {
  const seconds = (Date.parse(at) - Date.now()) / 1000;
  if (seconds >= 1) return time(at, `in ${duration(seconds, seconds < 3600)}`);
  return time(at, seconds > -60 ? "just now" : `${duration(-seconds, true)} ago`);
}

/** The time and zone, with the day too unless it is today. @param {string} at */
export function clock(at) {
  const date = new Date(at);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${days.format(date)}, `;
  return time(at, day + clocks.format(date));
}

/** The date, time and zone. @param {string} at */
export const moment = (at) => time(at, moments.format(new Date(at)));

/** @param {import("schema").Destination} destination */
export const destination = ({ transport, to }) => (to ? `${transport} (${to})` : transport);
