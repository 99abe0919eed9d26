/** The dialog that creates a Goal or changes one. */

import { mutate, newIdempotencyKey } from "../api/mutations.js";
import { folded } from "../ui/blocks.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, numberOf, textarea, textOf } from "../ui/form.js";
import { agentChoice } from "./agent-choice.js";
import { limitFields, limitsValue } from "./budget.js";
import { contractFields, contractValue } from "./contract.js";

/** @import { Goal, Query } from "schema" */

/** @param {Query} catalogue @param {Goal} [goal] The one to change. */
export function openGoalForm({ agents, transports }, goal) {
  const choice = agentChoice(agents, goal && { name: goal.agent.name, input: goal.input });
  const idempotencyKey = newIdempotencyKey();
  const timezone = goal?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;

  const fields = () => [
    !goal && choice.agentField(),
    field("Objective", textarea("objective", { required: true, rows: 3, value: goal?.objective })),
    choice.inputFields(),
    h(
      ".columns",
      field("Cron", input("cron", { placeholder: "0 9 * * 1-5", value: goal?.cron })),
      field("Time zone", input("timezone", { required: true, value: timezone })),
    ),
    h(
      ".columns",
      field(
        "Or seconds between",
        input("everySeconds", { type: "number", min: 0, step: "any", value: goal?.everySeconds }),
      ),
      field(
        "Most cycles",
        input("maxCycles", { type: "number", min: 1, placeholder: "No limit", value: goal?.maxCycles }),
      ),
    ),
    h("small", "With no schedule, a cycle starts when you ask for one."),
    folded("Contract", contractFields(transports, goal?.contract)),
    !goal &&
      folded("Limits", limitFields(), checkbox("shareBudget", "All cycles share these limits", { checked: true })),
  ];

  /** @param {FormData} data */
  async function submit(data) {
    const common = {
      objective: data.get("objective"),
      input: choice.input(data),
      contract: contractValue(data),
      cron: textOf(data, "cron"),
      timezone: data.get("timezone"),
      everySeconds: numberOf(data, "everySeconds"),
      maxCycles: numberOf(data, "maxCycles"),
    };
    if (goal) return mutate("goalUpdate", { id: goal.id, input: common });
    const input = {
      ...common,
      agent: data.get("agent"),
      limits: limitsValue(data),
      shareBudget: data.has("shareBudget"),
      idempotencyKey,
    };
    location.hash = `#/goals/${(await mutate("goalCreate", { input }, "goal { id }")).goal?.id}`;
  }

  openDialog({
    title: goal ? "Edit the Goal" : "New Goal",
    intro: goal && "Changes apply from the next cycle.",
    confirm: goal ? "Save" : "Create Goal",
    fields,
    submit,
  });
}
