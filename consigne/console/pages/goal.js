/** One Goal: its cycles, schedule and budget. */

import { query } from "../api/http.js";
import { Live } from "../api/live.js";
import { mutate } from "../api/mutations.js";
import { CATALOGUE } from "../parts/agent-choice.js";
import { AMOUNTS, amountsText, BUDGET, budgetSection, editLimits } from "../parts/budget.js";
import { CONTRACT, contractFacts } from "../parts/contract.js";
import { openGoalForm } from "../parts/goal-form.js";
import { liveTasks, taskRows, TASKS_CHANGED } from "../parts/task-list.js";
import { empty, facts, heading, json, loaded, section } from "../ui/blocks.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { actionButton } from "../ui/form.js";
import { relative } from "../ui/format.js";
import { badge } from "../ui/status.js";
import { GOAL, schedule } from "./goals.js";

/** @import { Goal, Query } from "schema" */

const DETAIL = `query Goal($id: ID!) { ${CATALOGUE} goal(id: $id) { ${GOAL} input limits ${AMOUNTS} ${CONTRACT} ${BUDGET} } }`;

/** Usage moves the budget, and others can pause a Goal, without any cycle changing. */
const POLL_MS = 5000;

/** @param {Goal} goal @param {Query} catalogue */
function controls(goal, catalogue) {
  const { id } = goal;
  const close = () =>
    openDialog({
      title: "Close this Goal?",
      intro: "It will start no more cycles, and cannot be reopened.",
      confirm: "Close the Goal",
      dangerous: true,
      submit: () => mutate("goalClose", { id }),
    });
  return [
    actionButton("Run a cycle now", () => mutate("goalRun", { id })),
    goal.state === "PAUSED"
      ? actionButton("Resume", () => mutate("goalResume", { id }), ".primary")
      : actionButton("Pause", () => mutate("goalPause", { id })),
    h("button.button", { onclick: () => openGoalForm(catalogue, goal) }, "Edit"),
    h("button.button", { onclick: close }, "Close"),
  ];
}

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function goalPage({ signal, id, shell }) {
  const filter = { goalId: id, rootsOnly: true };
  const detail = new Live(signal, () => query(DETAIL, { id })).follow(TASKS_CHANGED, { filter });
  const cycles = liveTasks(signal, filter);
  const poll = setInterval(() => document.hidden || detail.refresh(), POLL_MS);
  signal.addEventListener("abort", () => clearInterval(poll));

  /** @param {Query} data */
  function body(data) {
    const { goal } = data;
    if (!goal) return empty("alert", "There is no such Goal", "The link is wrong, or this token may not see it.");
    const open = shell.canWrite() && (goal.state === "ACTIVE" || goal.state === "PAUSED");
    const setLimits = open && h("button.button.small", { onclick: () => editLimits(goal) }, "Set limits");
    return [
      heading(
        [h("bdi", goal.objective), badge(goal.state)],
        open && controls(goal, data),
        h("a", { href: "#/goals" }, "Goals"),
      ),
      h(
        ".split",
        h(
          ".sections",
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
              "Next cycle": goal.nextCycleAt && relative(goal.nextCycleAt),
              "Most cycles": goal.maxCycles,
              Agent: goal.agent.name,
            }),
            json(goal.input),
          ),
          goal.budget
            ? budgetSection(goal.budget, setLimits)
            : section("Limits of each cycle", setLimits, h("p", amountsText(goal.limits) || "None")),
          section("Contract", null, contractFacts(goal.contract)),
        ),
      ),
    ];
  }

  return { title: () => detail.data?.goal?.objective ?? "Goal", view: () => loaded(detail, body) };
}
