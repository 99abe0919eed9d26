/** The list of Goals. */

import { query } from "../api/http.js";
import { Live, liveList, PAGE } from "../api/live.js";
import { CATALOGUE } from "../parts/agent-choice.js";
import { goalPath, openGoalForm } from "../parts/goal-form.js";
import { TASKS_CHANGED } from "../parts/task-list.js";
import { empty, heading, loaded, showMore } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { duration, plural, relative } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { keepPlace, rowsShownBefore } from "../ui/place.js";
import { badge } from "../ui/status.js";

/** @import { Goal } from "schema" */

export const GOAL = "id objective state stateReason cron timezone everySeconds maxCycles nextCycleAt agent { name }";

const GOALS = `query Goals($first: Int!, $after: String) {
  goals(first: $first, after: $after) { ${PAGE} nodes { ${GOAL} cycles(first: 1) { totalCount } } }
}`;

/** @param {Goal} goal */
export function schedule({ cron, timezone, everySeconds }) {
  if (cron) return [h("code", cron), ` ${timezone}`];
  return everySeconds === null ? "On request" : `${duration(everySeconds)} after each cycle`;
}

/** @param {Goal} goal */
const row = (goal) =>
  h(
    "li",
    { key: goal.id },
    h(
      "a.row",
      { href: goalPath(goal) },
      badge(goal.state),
      h(".subject", h("strong", h("bdi", goal.objective)), h("span.quiet", goal.stateReason ?? schedule(goal))),
      h("span.tag", goal.agent.name),
      h("span.quiet.figure.wide-only", plural(goal.cycles.totalCount, "cycle")),
      h("span.quiet.figure", goal.nextCycleAt && relative(goal.nextCycleAt)),
    ),
  );

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function goalsPage({ signal, shell }) {
  const catalogue = new Live(signal, () => query(`{ ${CATALOGUE} }`));
  const goals = liveList(signal, async (page) => (await query(GOALS, page)).goals, { first: rowsShownBefore() });
  goals.follow(TASKS_CHANGED, { filter: { rootsOnly: true } }).poll();
  keepPlace(signal, () => goals.data?.nodes);
  const create = ({ data } = catalogue) =>
    shell.canWrite() &&
    shell.canCreate() &&
    data?.agents[0] &&
    h(
      "button.button.primary",
      { onclick: () => openGoalForm(catalogue), "aria-keyshortcuts": "n" },
      icon("plus"),
      "New Goal",
    );
  return {
    title: () => "Goals",
    view: () => [
      heading("Goals", create()),
      loaded(goals, (page) =>
        page.totalCount
          ? [h("ul.rows", page.nodes.map(row)), showMore(page, goals.more)]
          : empty(
              "goal",
              "No Goals yet",
              "A Goal runs an agent again and again, on a schedule, until its objective is met.",
            ),
      ),
    ],
  };
}
