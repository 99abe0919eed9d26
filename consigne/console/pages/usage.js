/** What tasks have used: a chart by day, and a table by agent, model, owner or label. Its choices live in the address. */

import { query } from "../api/http.js";
import { Live } from "../api/live.js";
import { empty, heading, loaded, section } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { input, select } from "../ui/form.js";
import { duration, number, words } from "../ui/format.js";
import { redraw } from "../ui/screen.js";

/** @import { UsageGroup, UsageReport } from "schema" */
/** @typedef {"cost" | "tokens" | "seconds" | "failures"} Measure */
/** @typedef {"agent" | "model" | "owner" | "label"} Dimension */

const AMOUNTS = "tokens estimatedTokens cost seconds failures";
const USAGE = `query Usage($filter: UsageFilter, $by: UsageDimension!) {
  days: usage(groupBy: [DAY], filter: $filter) { total { ${AMOUNTS} } groups { day ${AMOUNTS} } }
  usage(groupBy: [$by], filter: $filter, limit: 100) { hasMore groups { agent model owner label ${AMOUNTS} } }
}`;

const DAY_MS = 86_400_000;
const PERIODS = ["7", "30", "90"];
/** @type {Dimension[]} */
const DIMENSIONS = ["agent", "model", "owner", "label"];
const costs = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 4 });
const dayNames = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", timeZone: "UTC" });

/** @type {Record<Measure, [string, (amount: number) => string]>} */
const MEASURES = {
  cost: ["Cost", costs.format],
  tokens: ["Tokens", number],
  seconds: ["Running time", duration],
  failures: ["Failures", number],
};
const measures = /** @type {Measure[]} */ (Object.keys(MEASURES));

/** @param {UsageGroup} group @param {Measure} measure */
const amount = (group, measure) =>
  (measure === "tokens" && group.estimatedTokens ? "about " : "") + MEASURES[measure][1](Number(group[measure]));

/** The last days in UTC, oldest first, as in "2030-01-31". @param {number} count */
const lastDays = (count) =>
  Array.from({ length: count }, (_, n) => new Date(Date.now() - (count - 1 - n) * DAY_MS).toISOString().slice(0, 10));

/** @param {UsageGroup[]} groups @param {string[]} days @param {Measure} measure */
function chart(groups, days, measure) {
  const [name, format] = MEASURES[measure];
  const byDay = new Map(groups.map((group) => [group.day, Number(group[measure])]));
  const highest = Math.max(0, ...byDay.values());
  const dayName = (/** @type {string} */ day) => dayNames.format(new Date(day));
  const bar = (/** @type {string} */ day) => {
    const value = byDay.get(day) ?? 0;
    const label = `${dayName(day)}: ${format(value)}`;
    const height = `${highest && (100 * value) / highest}%`;
    return h(
      "div",
      { key: day, role: "img", title: label, "aria-label": label },
      value > 0 && h("i", { style: { height } }),
    );
  };
  return h(
    "figure.chart",
    { "aria-label": `${name} by day` },
    h("small", format(highest)),
    h(".bars", days.map(bar)),
    h(
      "figcaption",
      h("small", dayName(days[0])),
      h("small", "Days are in UTC"),
      h("small", dayName(days[days.length - 1])),
    ),
  );
}

/** @param {UsageReport} report @param {Dimension} by @param {string | null} label The one that the page is filtered by. */
function table({ groups, hasMore }, by, label) {
  /** @param {string | null} name */
  const subject = (name) =>
    name === null || by === "model"
      ? h("bdi", name ?? "No model")
      : h(
          "a",
          { href: `#/tasks?${new URLSearchParams({ ...(label && { label }), [by]: name, children: "on" })}` },
          h("bdi", name),
        );
  return [
    h(
      "table.amounts",
      h(
        "thead",
        h(
          "tr",
          h("th", words(by)),
          measures.map((measure) => h("th", MEASURES[measure][0])),
        ),
      ),
      h(
        "tbody",
        groups.map((group) =>
          h(
            "tr",
            { key: String(group[by]) },
            h("th", { scope: "row" }, subject(group[by])),
            measures.map((measure) => h("td", amount(group, measure))),
          ),
        ),
      ),
    ),
    by === "label" && h("small", "A task counts under each of its labels, and without one under none."),
    hasMore && h("small", "These are the 100 costliest."),
  ];
}

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function usagePage({ signal, search }) {
  /** @template {string} T @param {string} name @param {T[]} allowed The first is the default. */
  const chosen = (name, allowed) => allowed.find((value) => value === search.get(name)) ?? allowed[0];
  const report = new Live(signal, async () => {
    const [days, by] = [lastDays(Number(chosen("days", PERIODS))), chosen("by", DIMENSIONS)];
    const filter = { since: days[0], label: search.get("label")?.trim() || null };
    const data = /** @type {any} */ (await query(USAGE, { filter, by: by.toUpperCase() }));
    return {
      days,
      by,
      label: filter.label,
      daily: /** @type {UsageReport} */ (data.days),
      grouped: /** @type {UsageReport} */ (data.usage),
    };
  }).poll();

  /** @param {Event & { target: HTMLInputElement }} event */
  function choose({ target }) {
    search.set(target.name, target.value);
    history.replaceState(null, "", `#/usage?${search}`);
    report.refresh();
    redraw();
  }

  /** @param {UsageGroup} total */
  const totals = (total) =>
    h(
      ".totals.segments",
      { role: "radiogroup", "aria-label": "What the chart shows", oninput: choose },
      measures.map((value) =>
        h(
          "label",
          h("input", { type: "radio", name: "measure", value, checked: value === chosen("measure", measures) }),
          MEASURES[value][0],
          h("strong", amount(total, value)),
        ),
      ),
    );

  /** @param {string} name @param {string} label @param {string[]} values @param {(value: string) => string} text */
  const choice = (name, label, values, text) =>
    select(
      name,
      values.map((value) => [value, text(value)]),
      { "aria-label": label, value: chosen(name, values), oninput: choose },
    );

  return {
    title: () => "Usage",
    view: () => [
      heading("Usage"),
      h(
        ".filters",
        choice("days", "Period", PERIODS, (days) => `Last ${days} days`),
        choice("by", "Group by", DIMENSIONS, (name) => `By ${name}`),
        input("label", {
          type: "search",
          placeholder: "Label",
          "aria-label": "Label",
          value: search.get("label"),
          oninput: choose,
        }),
      ),
      loaded(report, ({ days, by, label, daily, grouped }) =>
        daily.groups.length
          ? h(
              ".sections",
              h(".stack", totals(daily.total), chart(daily.groups, days, chosen("measure", measures))),
              section(`By ${by}`, null, table(grouped, by, label)),
            )
          : empty(
              "chart",
              "No usage in this period",
              "Tokens, cost and running time show here, even of deleted tasks.",
            ),
      ),
    ],
  };
}
