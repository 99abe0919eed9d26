/** The blocks that pages are laid out with. */

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { redrawing } from "./screen.js";

/** @import { Child } from "./dom.js" */

/** @param {Child} title @param {Child} [controls] @param {Child} [trail] Links to the pages above this one. */
export const heading = (title, controls, trail) =>
  h(
    "header.heading",
    trail && h("nav.breadcrumb", { "aria-label": "Breadcrumb" }, trail),
    h("h1", title),
    h(".controls", controls),
  );

/** @param {string} title @param {Child} controls @param {Child[]} body */
export const section = (title, controls, ...body) =>
  h("section.section", { key: title, "aria-label": title }, h("header", h("h2", title), controls), body);

/**
 * @param {{ key: string, tone: import("./status.js").Tone, icon: import("./icons.js").IconName, label: Child,
 *   props?: import("./dom.js").Props }} look
 * @param {Child[]} body
 */
export const card = ({ key, tone, icon: name, label, props }, ...body) =>
  h("article.card", { key, "data-tone": tone, ...props }, h("header", icon(name), label), body);

/** A list of names and values, without those that have no value. @param {Record<string, Child>} entries */
export const facts = (entries) =>
  h(
    "dl.facts",
    Object.entries(entries).map(
      ([name, value]) =>
        (Array.isArray(value) ? value.length > 0 : Boolean(value)) &&
        h("div", { key: name }, h("dt", name), h("dd", value)),
    ),
  );

/** Someone's text, with its line breaks and its own direction. @param {string | null | undefined} text */
export const prose = (text) => text && h("p.prose", { dir: "auto" }, text);

const SHOWN_CHARACTERS = 20_000;
/** The one long text that the person has asked to see in full. */
let unfolded = "";

/** A string as it is, or any other value as JSON. A very long one is cut until the person asks. @param {unknown} value */
export function json(value) {
  if (value == null) return null;
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  const cut = text.length > SHOWN_CHARACTERS && text !== unfolded;
  const onclick = redrawing(() => (unfolded = text));
  return [
    h("pre.json", { tabindex: 0 }, cut ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text),
    cut && h("button.text-button", { onclick }, `Show all ${text.length.toLocaleString()} characters`),
  ];
}

/** A folded traceback. It opens at its end, which has the error and the line that raised it. @param {string} text */
export function traceback(text) {
  /** @param {{ target: HTMLElement }} event */
  function ontoggle({ target }) {
    const box = target.querySelector("pre");
    box?.scrollTo(0, box.scrollHeight);
  }
  const summary = h("summary", icon("chevron"), "Traceback");
  return h(
    "details.folded",
    { key: "traceback", ontoggle },
    summary,
    h(".stack", h("pre.json", { tabindex: 0 }, text)),
  );
}

/** @param {string} summary @param {Child[]} body */
export const folded = (summary, ...body) =>
  h("details.folded", { key: summary }, h("summary", icon("chevron"), summary), h(".stack", body));

/** @param {import("./icons.js").IconName} name @param {string} title @param {Child} text @param {Child} [control] */
export const empty = (name, title, text, control) =>
  h(".empty", { key: title }, icon(name), h("h2", title), h("p", text), control);

/**
 * What has been loaded, or else that it is loading or why it failed.
 * @template T
 * @param {import("../api/live.js").Live<T>} live @param {(data: T) => Child} view
 */
export function loaded(live, view) {
  const retry = h("button.button", { onclick: () => live.refresh() }, "Try again");
  if (live.data !== undefined) {
    const stale = live.error && !live.offline && `This may be out of date: ${live.error.message}`;
    return [stale && h("p.problem", { role: "alert" }, stale, retry), view(live.data)];
  }
  if (live.error)
    return h("div", { role: "alert" }, empty("alert", "This could not be loaded", live.error.message, retry));
  return h(".skeleton", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
}

/**
 * The foot of a list that has more than it shows.
 * @param {{ nodes: unknown[], totalCount: number }} page @param {() => void} more
 */
export const showMore = ({ nodes, totalCount }, more) =>
  nodes.length < totalCount &&
  h(
    "button.text-button",
    { onclick: more },
    `Show more (${nodes.length.toLocaleString()} of ${totalCount.toLocaleString()})`,
  );
