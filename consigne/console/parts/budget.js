/** A budget: its bars, and its limits as form fields. */

import { mutate } from "../api/mutations.js";
import { section } from "../ui/blocks.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { draftOf } from "../ui/drafts.js";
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

/** Every limit that is set, 0 included, as one line. @param {Limits} limits */
export const limitsText = ({ tokens, cost, seconds }) =>
  [
    tokens !== null && `${number(tokens)} tokens`,
    cost !== null && `a cost of ${number(cost)}`,
    seconds !== null && `${duration(seconds)} of run time`,
  ]
    .filter(Boolean)
    .join(", ");

/** The amounts that are not zero, as one line. @param {Amounts} amounts */
export const amountsText = ({ tokens, cost, seconds }) =>
  limitsText({
    __typename: "Limits",
    tokens: tokens || null,
    cost: Number(cost) ? cost : null,
    seconds: seconds || null,
  });

/** The limits that would let a waiting phase start now. @param {Budget} budget @param {Amounts} needed */
export function enoughText({ recorded, reserved, remaining }, needed) {
  const short = DIMENSIONS.filter(
    ([key]) => remaining[key] !== null && (!Number(remaining[key]) || Number(needed[key]) > Number(remaining[key])),
  );
  const limits = short.map(([key]) => {
    const least = Number(recorded[key]) + Number(reserved[key]) + Number(needed[key]);
    const name = key === "tokens" ? "token" : key;
    return `A ${name} limit ${Number(needed[key]) ? "of at least" : "above"} ${number(key === "seconds" ? Math.ceil(least) : least)}.`;
  });
  return limits.join(" ");
}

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

/**
 * A limit that the person does not touch follows `latest`, so that saving does not undo someone else's change to it.
 * @param {{ id: string, limits: Limits }} holder A budget or a Goal. @param {() => { limits: Limits } | null | undefined} latest
 */
export const editLimits = (holder, latest) =>
  openDialog({
    title: "Set the limits",
    intro: "Limits decide which new phases may start. A blank one is no limit.",
    draft: draftOf(`limits ${holder.id}`),
    fields: () => limitFields((latest() ?? holder).limits),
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
    field("Token limit", input("limits.tokens", { ...props, max: 2 ** 53, value: limits?.tokens })),
    field("Cost limit", input("limits.cost", { ...props, step: "any", value: limits?.cost })),
    field("Seconds limit", input("limits.seconds", { ...props, step: "any", value: limits?.seconds })),
  );
}

/** Null if no limit was given. The cost stays text, to stay exact. @param {FormData} data */
export function limitsValue(data) {
  const limits = {
    tokens: numberOf(data, "limits.tokens"),
    cost: textOf(data, "limits.cost"),
    seconds: numberOf(data, "limits.seconds"),
  };
  return Object.values(limits).some((limit) => limit !== null) ? limits : null;
}
