/** The plan, its earlier versions, and its editor. */

import { mutate } from "../../api/mutations.js";
import { sharedEdit } from "../../parts/sending.js";
import { folded, section } from "../../ui/blocks.js";
import { openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { draftOf } from "../../ui/drafts.js";
import { field, input, textOf } from "../../ui/form.js";
import { icon } from "../../ui/icons.js";
import { Problem } from "../../ui/problems.js";
import { redrawing } from "../../ui/screen.js";
import { mark } from "../../ui/status.js";
import { actionControl } from "./actions.js";

/** @import { Plan, Query, Task } from "schema" */
/** @typedef {{ name: string, key: string | null, title: string }} Row `title` is what the row started with. */

export const PLAN = "{ version author reason steps { key title state } }";

/** @param {Plan} plan */
const planView = ({ steps, version, author, reason }) => [
  h(
    "ol.steps",
    steps.map(({ key, title, state }) => h("li", { key, "data-state": state }, mark(state), h("bdi", title))),
  ),
  h("small", `Version ${version}, by ${author}`, reason && `: ${reason}`),
];

/** @param {import("../../api/live.js").Live<Query>} live @param {string} taskId */
function edit(live, taskId) {
  const draft = draftOf(`plan ${taskId}`);
  const latest = () => live.data?.task?.plan ?? null;
  const shared = sharedEdit(draft, live, () => ({ version: latest()?.version ?? 0, plan: latest() }));
  const stateOf = (/** @type {Row} */ row) => latest()?.steps.find(({ key }) => key === row.key)?.state ?? "PENDING";
  /** @param {{ key: string | null, title: string }} step @returns {Row} */
  const rowOf = ({ key, title } = { key: null, title: "" }) => ({ name: `step ${Math.random()}`, key, title });
  const rows = () => draft.keep("rows", () => latest()?.steps.map(rowOf) ?? [rowOf()]);
  const typedIn = (/** @type {Row} */ row) => draft.values[row.name] ?? row.title;

  /** @param {() => unknown} change */
  const changing = (change) =>
    redrawing(() => {
      change();
      draft.save();
    });

  /** @param {string} label @param {import("../../ui/icons.js").IconName} name @param {boolean} disabled @param {() => void} change */
  const tool = (label, name, disabled, change) =>
    h("button.icon-button", { type: "button", "aria-label": label, disabled, onclick: changing(change) }, icon(name));

  /** @param {Row} row @param {number} index @param {Row[]} all */
  const rowView = (row, index, all) =>
    h(
      "li",
      { key: row.name },
      mark(stateOf(row)),
      input(row.name, {
        "aria-label": `Step ${index + 1}`,
        value: row.title,
        readonly: stateOf(row) === "DONE" && !draft.isEdited(row.name),
        mounted: (/** @type {HTMLElement} */ element) => row.key || element.focus(),
      }),
      tool(`Move step ${index + 1} up`, "up", index === 0, () => all.splice(index - 1, 2, row, all[index - 1])),
      tool(`Remove step ${index + 1}`, "close", stateOf(row) === "DONE", () => all.splice(index, 1)),
    );

  /** Puts back the steps that the agent has finished meanwhile, and says so. A new wording becomes a new step. */
  function checkDoneSteps() {
    const all = rows();
    const overtaken = (latest()?.steps ?? []).filter(
      ({ key, title, state }) => state === "DONE" && !all.some((row) => row.key === key && typedIn(row) === title),
    );
    for (const step of overtaken) {
      const index = all.findIndex(({ key }) => key === step.key);
      if (index >= 0) all[index].key = null;
      all.splice(Math.max(index, 0), 0, rowOf(step));
    }
    if (!overtaken.length) return;
    draft.save();
    const titles = overtaken.map(({ title }) => `“${title}”`).join(" and ");
    throw new Problem(
      `Not saved: the agent has finished ${titles} meanwhile, and finished steps stay as they are. ` +
        "Any new wording is now a step of its own. Check the list, then save again.",
    );
  }

  /** @param {FormData} data */
  async function submit(data) {
    await live.refresh();
    checkDoneSteps();
    const steps = rows().map((row) => ({ key: row.key, title: typedIn(row) }));
    const variables = { taskId, steps: steps.filter(({ title }) => title.trim()), reason: textOf(data, "reason") };
    try {
      await shared.send((expectedVersion) => mutate("planEdit", { ...variables, expectedVersion }));
    } catch (error) {
      checkDoneSteps();
      throw error;
    }
  }

  openDialog({
    title: "Edit the plan",
    intro: "The agent sees your version the next time it reads the plan. Finished steps stay.",
    draft,
    fields: () => [
      h("ol.steps.editing", rows().map(rowView)),
      h(
        ".controls",
        h(
          "button.button.small",
          { type: "button", onclick: changing(() => rows().push(rowOf())) },
          icon("plus"),
          "Add a step",
        ),
      ),
      field("Reason (optional)", input("reason")),
      shared.changes((_, { plan }) => [plan && planView(plan), h("small", "Saving puts your list in its place.")]),
    ],
    confirm: "Save the plan",
    submit,
  });
}

/** @param {Task} task @param {import("../../api/live.js").Live<Query>} live */
export function planSection(task, live) {
  const { plan, earlierPlans } = task;
  if (!plan && task.finishedAt) return null;
  return section(
    "Plan",
    actionControl(task, "EDIT_PLAN", plan ? "Edit plan" : "Write a plan", () => edit(live, task.id), ".small"),
    plan ? planView(plan) : h("p.quiet", "No plan yet."),
    earlierPlans.length > 0 && folded("Earlier versions", earlierPlans.toReversed().map(planView)),
  );
}
