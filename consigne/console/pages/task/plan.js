/** The plan, and its editor. */

import { mutate } from "../../api/mutations.js";
import { section } from "../../ui/blocks.js";
import { openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { field, input, textOf } from "../../ui/form.js";
import { icon } from "../../ui/icons.js";
import { redrawing } from "../../ui/screen.js";
import { mark } from "../../ui/status.js";
import { actionControl } from "./actions.js";

/** @import { Task } from "schema" */

/** The version is the one that the user saw, so an edit never overwrites a newer plan. @param {Task} task */
function edit({ id, plan }) {
  let rows = 0;
  const blank = () => ({ row: rows++, key: /** @type {string | null} */ (null), title: "", state: "PENDING" });
  const steps = plan?.steps.map((step) => ({ ...blank(), ...step })) ?? [blank()];

  /** @param {string} label @param {import("../../ui/icons.js").IconName} name @param {boolean} disabled @param {() => void} change */
  const tool = (label, name, disabled, change) =>
    h("button.tool", { type: "button", "aria-label": label, disabled, onclick: redrawing(change) }, icon(name));

  /** @param {(typeof steps)[number]} step @param {number} index */
  const row = (step, index) =>
    h(
      "li",
      { key: step.row },
      mark(step.state),
      input("title", {
        "aria-label": `Step ${index + 1}`,
        value: step.title,
        readonly: step.state === "DONE",
        mounted: (/** @type {HTMLElement} */ element) => step.key || element.focus(),
      }),
      tool(`Move step ${index + 1} up`, "up", index === 0, () => steps.splice(index - 1, 2, step, steps[index - 1])),
      tool(`Remove step ${index + 1}`, "close", step.state === "DONE", () => steps.splice(index, 1)),
    );

  openDialog({
    title: "Edit the plan",
    intro: "The agent sees your version the next time it reads the plan. Finished steps stay.",
    fields: () => [
      h("ol.steps.editing", steps.map(row)),
      h(
        ".controls",
        h(
          "button.button.small",
          { type: "button", onclick: redrawing(() => steps.push(blank())) },
          icon("plus"),
          "Add a step",
        ),
      ),
      field("Reason (optional)", input("reason")),
    ],
    confirm: "Save the plan",
    submit: (data) =>
      mutate("planEdit", {
        taskId: id,
        expectedVersion: plan?.version ?? 0,
        steps: data
          .getAll("title")
          .map((title, index) => ({ key: steps[index].key, title }))
          .filter(({ title }) => String(title).trim()),
        reason: textOf(data, "reason"),
      }),
  });
}

/** @param {Task} task */
export function planSection(task) {
  const { plan } = task;
  if (!plan && task.finishedAt) return null;
  return section(
    "Plan",
    actionControl(task, "EDIT_PLAN", plan ? "Edit plan" : "Write a plan", () => edit(task), ".small"),
    plan
      ? [
          h(
            "ol.steps",
            plan.steps.map(({ key, title, state }) =>
              h("li", { key, "data-state": state }, mark(state), h("bdi", title)),
            ),
          ),
          h("small", `Version ${plan.version}, by ${plan.author}`, plan.reason && `: ${plan.reason}`),
        ]
      : h("p.quiet", "No plan yet."),
  );
}
