/** One Goal: its cycles, schedule and budget. */

import { query } from "../api/http.js";
import { Live } from "../api/live.js";
import { mutate } from "../api/mutations.js";
import { CATALOGUE } from "../parts/agent-choice.js";
import { AMOUNTS, BUDGET, budgetSection, editLimits, limitsText } from "../parts/budget.js";
import { CONTRACT, contractFacts } from "../parts/contract.js";
import { openGoalForm } from "../parts/goal-form.js";
import { labelLinks } from "../parts/labels.js";
import { liveTasks, taskRows, TASKS_CHANGED } from "../parts/task-list.js";
import { card, empty, facts, heading, json, loaded, prose, section } from "../ui/blocks.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { actionButton, guardedButton } from "../ui/form.js";
import { moment, relative, words } from "../ui/format.js";
import { badge, toneOf } from "../ui/status.js";
import { GOAL, schedule } from "./goals.js";

/** @import { Goal, Query } from "schema" */

const DETAIL = `query Goal($id: ID!) { ${CATALOGUE} goal(id: $id) { ${GOAL} labels revision cycles(first: 1) { nodes { finishedAt } } input limits ${AMOUNTS} ${CONTRACT} ${BUDGET} } }`;

/** @param {Goal} goal @param {Live<Query>} live */
function controls(goal, live) {
  const { id } = goal;
  const busy = goal.cycles.nodes.some(({ finishedAt }) => !finishedAt);
  const refusal =
    goal.state === "PAUSED" ? "The Goal is paused. Resume it first." : busy ? "A cycle is under way." : null;
  const close = () =>
    openDialog({
      title: "Close this Goal?",
      intro: "It will start no more cycles, and cannot be reopened.",
      confirm: "Close the Goal",
      dangerous: true,
      submit: () => mutate("goalClose", { id }),
    });
  return [
    guardedButton("Run a cycle now", () => mutate("goalRun", { id }), refusal),
    goal.state === "PAUSED"
      ? actionButton("Resume", () => mutate("goalResume", { id }), ".primary")
      : actionButton("Pause", () => mutate("goalPause", { id })),
    h("button.button", { onclick: () => openGoalForm(live, goal) }, "Edit"),
    h("button.button", { onclick: close }, "Close"),
  ];
}

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function goalPage({ signal, id, shell }) {
  const filter = { goalId: id, rootsOnly: true };
  // Usage moves the budget, and others can pause a Goal, without any cycle changing.
  const detail = new Live(signal, () => query(DETAIL, { id })).follow(TASKS_CHANGED, { filter }).poll();
  const cycles = liveTasks(signal, filter);

  /** @param {Query} data */
  function body(data) {
    const { goal } = data;
    if (!goal) return empty("alert", "There is no such Goal", "The link is wrong, or this token may not see it.");
    const open = shell.canWrite() && (goal.state === "ACTIVE" || goal.state === "PAUSED");
    const setLimits =
      open && h("button.button.small", { onclick: () => editLimits(goal, () => detail.data?.goal) }, "Set limits");
    return [
      heading(
        [h("bdi", goal.objective), badge(goal.state)],
        open && controls(goal, detail),
        h("a", { href: "#/goals" }, "Goals"),
      ),
      h(
        ".split",
        h(
          ".sections",
          goal.stateReason &&
            card(
              {
                key: "reason",
                tone: goal.state === "PAUSED" ? "attention" : toneOf(goal.state),
                icon: "goal",
                label: h("h2", words(goal.state)),
              },
              prose(goal.stateReason),
            ),
          section(
            "Cycles",
            null,
            loaded(cycles, (page) =>
              page.totalCount ? taskRows(page, cycles.more) : h("p.quiet", "No cycle has run yet."),
            ),
          ),
        ),
        h(
          ".sections.aside",
          section(
            "Schedule",
            null,
            facts({
              Runs: schedule(goal),
              "Next cycle": goal.nextCycleAt && [
                relative(goal.nextCycleAt),
                h("p.quiet.wrapping", moment(goal.nextCycleAt)),
              ],
              "Most cycles": goal.maxCycles,
              Agent: goal.agent.name,
              Labels: labelLinks(goal),
            }),
            json(goal.input),
          ),
          goal.budget
            ? budgetSection(goal.budget, setLimits)
            : section("Limits of each cycle", setLimits, h("p", limitsText(goal.limits) || "None")),
          section("Contract", null, contractFacts(goal.contract)),
        ),
      ),
    ];
  }

  return { title: () => detail.data?.goal?.objective ?? "Goal", view: () => loaded(detail, body) };
}
