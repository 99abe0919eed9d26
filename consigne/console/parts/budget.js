/** A budget: its bars, and its limits as form fields. */

import { mutate } from "../api/mutations.js";
import { section } from "../ui/blocks.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, input, numberOf, textOf } from "../ui/form.js";
import { duration, number } from "../ui/format.js";

/** @import { Amounts, Budget, Limits } from "schema" */

export const AMOUNTS = "{ tokens cost seconds }";
export const BUDGET = `budget { id scope limits ${AMOUNTS} recorded ${AMOUNTS} reserved ${AMOUNTS} remaining ${AMOUNTS} }`;

/** @type {["tokens" | "cost" | "seconds", string, (amount: any) => string][]} */
const DIMENSIONS = [
  ["tokens", "Tokens", number],
  ["cost", "Cost", number],
  ["seconds", "Run time", duration],
];

/** The amounts that are not zero, as one line. @param {Amounts | Limits} amounts */
export const amountsText = (amounts) =>
  [
    amounts.tokens && `${number(amounts.tokens)} tokens`,
    Number(amounts.cost) && `a cost of ${number(amounts.cost ?? 0)}`,
    amounts.seconds && `${duration(amounts.seconds)} of run time`,
  ]
    .filter(Boolean)
    .join(", ");

/** @param {Budget} budget */
const bars = ({ limits, recorded, reserved, remaining }) =>
  DIMENSIONS.map(([key, label, show]) => {
    const limit = limits[key];
    const total = Math.max(Number(limit), Number(recorded[key]) + Number(reserved[key])) || 1;
    const part = (/** @type {string} */ name, /** @type {Amounts} */ amounts) =>
      h(`i.${name}`, { style: { width: `${(100 * Number(amounts[key])) / total}%` } });
    return h(
      ".meter",
      { key, "data-spent": limit !== null && !Number(remaining[key]) },
      h(
        "p",
        h("span.quiet", label),
        h("span", show(recorded[key]), limit !== null && h("span.quiet", ` of ${show(limit)}`)),
      ),
      limit !== null && [
        h(".bar", part("recorded", recorded), part("reserved", reserved)),
        h("small", `${show(reserved[key])} reserved · ${show(remaining[key])} remaining`),
      ],
    );
  });

/** @param {Budget} budget @param {import("../ui/dom.js").Child} control */
export const budgetSection = (budget, control) =>
  section(budget.scope === "GOAL" ? "Shared budget" : "Budget", control, bars(budget));

/** @param {{ id: string, limits: Limits }} holder A budget or a Goal. */
export const editLimits = (holder) =>
  openDialog({
    title: "Set the limits",
    intro: "Limits decide which new phases may start. A blank one is no limit.",
    fields: () => limitFields(holder.limits),
    confirm: "Save limits",
    submit: (data) => setLimits(holder, data),
  });

/** @param {{ id: string }} holder @param {FormData} data */
export const setLimits = ({ id }, data) => mutate("budgetSet", { id, limits: limitsValue(data) ?? {} });

/** @param {Limits} [limits] */
export function limitFields(limits) {
  const props = { type: "number", min: 0, placeholder: "No limit" };
  return h(
    ".columns",
    field("Token limit", input("tokens", { ...props, value: limits?.tokens })),
    field("Cost limit", input("cost", { ...props, step: "any", value: limits?.cost })),
    field("Seconds limit", input("seconds", { ...props, step: "any", value: limits?.seconds })),
  );
}

/** Null if no limit was given. The cost stays text, to stay exact. @param {FormData} data */
export function limitsValue(data) {
  const limits = { tokens: numberOf(data, "tokens"), cost: textOf(data, "cost"), seconds: numberOf(data, "seconds") };
  return Object.values(limits).some((limit) => limit !== null) ? limits : null;
}
