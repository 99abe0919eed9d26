/** A live list of tasks. */

import { query } from "../api/http.js";
import { liveList, PAGE } from "../api/live.js";
import { showMore } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { elapsed, relative } from "../ui/format.js";
import { badge } from "../ui/status.js";

/** @import { Task, TaskFilter } from "schema" */

const TASKS = `query Tasks($filter: TaskFilter, $first: Int!, $after: String) {
  tasks(filter: $filter, first: $first, after: $after) {
    ${PAGE}
    nodes {
      id title state cycle createdAt finishedAt
      agent { name } outcome { summary } failure { message } waits { reason } progress(last: 1) { text }
    }
  }
}`;

export const TASKS_CHANGED = "subscription ($filter: TaskFilter) { tasksChanged(filter: $filter) { taskId } }";

/** @param {AbortSignal} signal @param {TaskFilter} filter @param {number} [first] How many rows to start with. */
export const liveTasks = (signal, filter, first) =>
  liveList(signal, async (page) => (await query(TASKS, { filter, ...page })).tasks, { first }).follow(TASKS_CHANGED, {
    filter,
  });

/** The task list's filters, as the person last left them. */
export const lastList = { search: "" };

export const tasksPath = () => (lastList.search ? `#/tasks?${lastList.search}` : "#/tasks");

/** @param {{ id: string }} task */
export const taskPath = ({ id }) => `#/tasks/${id}`;

/** @param {string} id A conversation's, which can be any text. @param {string} [owner] Default: the viewer. */
export const chatPath = (id, owner) => `#/chats/open?${new URLSearchParams(owner ? { id, owner } : { id })}`;

/** @param {Task | null | undefined} task */
export const taskLink = (task) => task && h("a", { href: taskPath(task) }, task.title);

/** @param {Task} task */
function row(task) {
  const latest = task.outcome?.summary ?? task.failure?.message ?? task.waits[0]?.reason ?? task.progress[0]?.text;
  return h(
    "li",
    { key: task.id },
    h(
      "a.row",
      { href: taskPath(task) },
      badge(task.state),
      h(
        ".subject",
        h("strong", task.cycle && `Cycle ${task.cycle} · `, h("bdi", task.title)),
        h("span.quiet", latest?.slice(0, 300)),
      ),
      h("span.tag", task.agent.name),
      h("span.quiet.figure.wide-only", elapsed(task.createdAt, task.finishedAt)),
      h("span.quiet.figure", relative(task.createdAt)),
    ),
  );
}

/** @param {{ nodes: Task[], totalCount: number }} page @param {() => void} more */
export const taskRows = (page, more) => [h("ul.rows", page.nodes.map(row)), showMore(page, more)];
