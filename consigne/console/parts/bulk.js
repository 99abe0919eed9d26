/** Acts on every task that matches the list's filters. A dry run comes first, and says what would happen. */

import { query } from "../api/http.js";
import { newKey } from "../api/idempotency.js";
import { mutate } from "../api/mutations.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, input, select, textOf } from "../ui/form.js";
import { number, plural, words } from "../ui/format.js";
import { Problem } from "../ui/problems.js";
import { taskPath } from "./task-list.js";

/** @import { BulkRefusal, TaskFilter } from "schema" */
/** @typedef {{ filter: TaskFilter, action: string, rereadTool: string | null }} Request */
/** @typedef {{ matched: number, applied: number, refusals: BulkRefusal[] }} Counts */
/** @typedef {{ counts: Counts, after: string | null, key: string }} Progress `after` and `key` are for the next request. */

/** @type {Record<string, string>} */
const PAST_TENSES = {
  RETRY: "Retried",
  PAUSE: "Paused",
  RESUME: "Resumed",
  UPGRADE: "Upgraded",
  CANCEL: "Cancelled",
  DELETE: "Deleted",
};
const TASKS_AT_ONCE = 500;
const COUNTS = "matched applied nextCursor refusals { code message count taskIds }";
const MATCHES = "query ($filter: TaskFilter) { tasks(filter: $filter, first: 1) { totalCount nodes { createdAt } } }";

/** @returns {Progress} */
const notStarted = () => ({ counts: { matched: 0, applied: 0, refusals: [] }, after: null, key: newKey() });

/**
 * Sends the action a part at a time. If the person cancels, it stops after the current part, and returns the counts so
 * far. After a lost reply, calling it with the same `state` sends that part again under its key, so no task gets the
 * action twice and the counts stay right.
 * @param {Request} request @param {boolean} dryRun @param {number} total @param {import("../ui/form.js").Sending} sending
 */
async function apply(request, dryRun, total, { signal, progress }, state = notStarted()) {
  const { counts } = state;
  do {
    progress(`${number(counts.matched)} of ${plural(total, "task")}`, counts.matched / total);
    const variables = { ...request, dryRun, limit: TASKS_AT_ONCE, after: state.after, idempotencyKey: state.key };
    const part = await mutate("tasksApply", variables, COUNTS);
    counts.matched += part.matched;
    counts.applied += part.applied;
    for (const refusal of part.refusals) {
      const same = counts.refusals.find(({ message }) => message === refusal.message);
      if (same) same.count += refusal.count;
      else counts.refusals.push(refusal);
    }
    state.after = part.nextCursor;
    state.key = newKey();
  } while (state.after && !signal.aborted);
  return counts;
}

/** @param {Counts} counts */
const refusalList = ({ refusals }) =>
  refusals.map(({ message, count, taskIds }) =>
    h(
      "p",
      { key: message },
      h("strong", `${number(count)} refused: `),
      `${message} `,
      h("a", { href: taskPath({ id: taskIds[0] }) }, count > 1 ? "Open one" : "Open it"),
    ),
  );

/** @param {Request} request @param {Counts} dryRunCounts */
function confirm(request, dryRunCounts) {
  const { action } = request;
  const done = PAST_TENSES[action];
  const state = notStarted();
  openDialog({
    title: `${number(dryRunCounts.applied)} of ${plural(dryRunCounts.matched, "task")} would be ${done.toLowerCase()}`,
    intro: "The check itself changed nothing.",
    fields: () => refusalList(dryRunCounts),
    confirm: dryRunCounts.applied ? `${words(action)} ${plural(dryRunCounts.applied, "task")}` : undefined,
    dangerous: action === "CANCEL" || action === "DELETE",
    async submit(_, sending) {
      const counts = await apply(request, false, dryRunCounts.matched, sending, state);
      openDialog({
        title: `${done} ${number(counts.applied)} of ${plural(counts.matched, "task")}`,
        intro: sending.signal.aborted ? "You stopped it, so any later tasks are as they were." : undefined,
        fields: () => refusalList(counts),
      });
    },
  });
}

/** @param {TaskFilter} filter */
export function openBulk(filter) {
  let action = "RETRY";
  openDialog({
    title: "Act on all matching tasks",
    intro: "You will see what would happen before anything changes.",
    fields: () => [
      field(
        "Action",
        select(
          "action",
          Object.keys(PAST_TENSES).map((name) => [name, words(name)]),
          { oninput: (/** @type {{ target: HTMLSelectElement }} */ { target }) => (action = target.value) },
        ),
      ),
      action === "RETRY" &&
        field("Read a tool again", input("rereadTool"), "Optional. The name of a READ tool whose results were wrong."),
    ],
    confirm: "Check",
    async submit(data, sending) {
      const { tasks } = await query(MATCHES, { filter });
      if (!tasks.totalCount) throw new Problem("No task matches any more.");
      // Tasks that are created while the person reads the counts are not among those that they agree to.
      const createdBefore = new Date(Date.parse(tasks.nodes[0].createdAt) + 1).toISOString();
      const request = { filter: { ...filter, createdBefore }, action, rereadTool: textOf(data, "rereadTool") };
      const dryRunCounts = await apply(request, true, tasks.totalCount, sending);
      sending.signal.throwIfAborted();
      confirm(request, dryRunCounts);
    },
  });
}
