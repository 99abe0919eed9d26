/** The dialog that creates a Goal or changes one. */

import { sameJson } from "../api/json.js";
import { mutate } from "../api/mutations.js";
import { facts, folded, json } from "../ui/blocks.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { draftOf } from "../ui/drafts.js";
import { checkbox, field, input, linesOf, numberOf, textarea, textOf } from "../ui/form.js";
import { ZONE } from "../ui/format.js";
import { agentChoice } from "./agent-choice.js";
import { limitFields, limitsValue } from "./budget.js";
import { contractEntries, contractFields, contractValue } from "./contract.js";
import { labelsField } from "./labels.js";
import { sendOnce, sharedEdit } from "./sending.js";

/** @import { Goal, Query } from "schema" */

/** @param {{ id: string }} goal */
export const goalPath = ({ id }) => `#/goals/${id}`;

/** @param {Goal} goal @returns {Record<string, import("../ui/dom.js").Child>} */
const definition = (goal) => ({
  Objective: goal.objective,
  Input: json(goal.input),
  Cron: goal.cron,
  "Time zone": goal.timezone,
  "Seconds between": goal.everySeconds,
  "Most cycles": goal.maxCycles,
  ...contractEntries(goal.contract),
});

/** @param {{ goal: Goal }} before @param {{ goal: Goal }} after */
function differences(before, after) {
  const old = definition(before.goal);
  const changed = Object.entries(definition(after.goal)).filter(([name, value]) => !sameJson(value, old[name]));
  return [
    facts(Object.fromEntries(changed.map(([name, value]) => [name, String(value ?? "") ? value : "None"]))),
    h("small", "The fields that you have not touched now hold these values. The others still hold yours."),
  ];
}

/** @param {import("../api/live.js").Live<Query>} live Has the catalogue. @param {Goal} [opened] The Goal to change, which `live` keeps current. */
export function openGoalForm(live, opened) {
  const draft = draftOf(opened ? `goal ${opened.id}` : "new goal");
  const edit =
    opened &&
    sharedEdit(draft, live, () => {
      const goal = live.data?.goal ?? opened;
      return { version: goal.revision, goal };
    });
  const choiceOf = (goal = edit?.seen().goal) =>
    agentChoice(draft, live.data?.agents ?? [], goal && { name: goal.agent.name, input: goal.input });

  const fields = (goal = edit?.seen().goal, choice = choiceOf()) => [
    !goal && choice.agentField,
    field("Objective", textarea("objective", { required: true, rows: 3, value: goal?.objective })),
    choice.inputFields,
    h(
      ".columns",
      field("Cron", input("cron", { placeholder: "0 9 * * 1-5", value: goal?.cron })),
      field("Time zone", input("timezone", { required: true, value: goal?.timezone ?? ZONE })),
    ),
    h(
      ".columns",
      field(
        "Or seconds between",
        input("everySeconds", { type: "number", min: 0, step: "any", value: goal?.everySeconds }),
      ),
      field(
        "Most cycles",
        input("maxCycles", {
          type: "number",
          min: 1,
          max: 2 ** 31 - 1,
          placeholder: "No limit",
          value: goal?.maxCycles,
        }),
      ),
    ),
    h("small", "With no schedule, a cycle starts when you ask for one."),
    folded("Contract", contractFields(live.data?.transports ?? [], goal?.contract)),
    !goal &&
      folded("Limits", limitFields(), checkbox("shareBudget", "All cycles share these limits", { checked: true })),
    !goal && labelsField("Every cycle gets them."),
    edit?.changes(differences),
  ];

  /** @type {import("../ui/form.js").Submit} */
  async function submit(data, { signal }) {
    const common = {
      objective: data.get("objective"),
      input: choiceOf().input(data) ?? null,
      contract: contractValue(data, draft, edit?.seen().goal.contract),
      cron: textOf(data, "cron"),
      timezone: data.get("timezone"),
      everySeconds: numberOf(data, "everySeconds"),
      maxCycles: numberOf(data, "maxCycles"),
    };
    if (edit)
      return edit.send((expectedRevision) =>
        mutate("goalUpdate", { id: opened.id, input: { ...common, expectedRevision } }),
      );
    const input = {
      ...common,
      agent: data.get("agent"),
      labels: linesOf(data, "labels"),
      limits: limitsValue(data),
      shareBudget: data.has("shareBudget"),
    };
    const create = (/** @type {string} */ idempotencyKey) =>
      mutate("goalCreate", { input: { ...input, idempotencyKey } }, "goal { id }");
    const { goal } = await sendOnce(draft, create, "Goal", (id) => goalPath({ id }));
    if (goal && !signal.aborted) location.hash = goalPath(goal);
  }

  openDialog({
    title: opened ? "Edit the Goal" : "New Goal",
    intro: opened && "Changes apply from the next cycle.",
    confirm: opened ? "Save" : "Create Goal",
    draft,
    fields,
    submit,
  });
}
