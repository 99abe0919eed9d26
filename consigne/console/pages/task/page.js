/** A task's page: one query gives its state, and is sent again whenever an event says that something changed. */

import { query } from "../../api/http.js";
import { Live } from "../../api/live.js";
import { BUDGET, budgetSection, editLimits } from "../../parts/budget.js";
import { CONTRACT, contractFacts } from "../../parts/contract.js";
import { FILE } from "../../parts/files.js";
import { taskLink, tasksPath } from "../../parts/task-list.js";
import { INBOX_KINDS, WAIT } from "../../parts/wait-card.js";
import { WaitList } from "../../parts/wait-list.js";
import { empty, heading, loaded, section } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { badge } from "../../ui/status.js";
import { actionControl, toolbar } from "./actions.js";
import { Feed } from "./feed.js";
import { detailsSection, requestSection } from "./origin.js";
import { PLAN, planSection } from "./plan.js";
import { progressSections } from "./progress.js";
import { openRecord } from "./record.js";
import { SHOWN_WAITS, statusCards, waitsToReplyTo } from "./status-cards.js";
import { openTree } from "./tree.js";
import { openWorkingSet } from "./working-set.js";

/** @import { Query } from "schema" */

const DETAIL = `query Task($id: ID!, $kinds: [WaitKind!]) {
  task(id: $id) {
    id title state owner labels priority revision cycle createdAt finishedAt nextResumeAt stopReason
    version workerOnline agent { name version }
    origin { request context input channel conversationId messages { author text sentAt } files ${FILE} }
    amendments { revision text author createdAt appliedAt files ${FILE} }
    plan ${PLAN} earlierPlans ${PLAN}
    waits { ...ShownWait }
    pause { requestedBy requestedAt effectiveAt }
    outcome { kind summary data files ${FILE} followUps { id request accepted agent { name } task { id title } } }
    failure { code message traceback }
    unverifiedCalls { id tool arguments task { id title } }
    lateReplies { author content at }
    unusedAnswers { question answer closedBy }
    stopProof { kind by note }
    parent { id title } replaces { id title } replacedBy { id title } forkedFrom { id title } goal { id objective }
    root { ${CONTRACT} }
    delegatedBy { contribution }
    actions { kind allowed refusal { code message } }
    ${CONTRACT}
    ${BUDGET}
  }
  tasks(filter: { rootId: $id, waitKinds: $kinds }, first: 5) { totalCount nodes { id waits { ...ShownWait } } }
} ${WAIT}`;

const TASK_CHANGED = "subscription ($id: ID!) { taskChanged(taskId: $id) { id } }";

/** A finished task's event stream ends, but a send, a verdict or a follow-up can still come. */
const LATE_CHANGES =
  "subscription ($id: ID!) { taskChanged(taskId: $id) { cursor outcome { followUps { accepted } } } }";

/** @param {import("../../main.js").Visit} visit @returns {import("../../main.js").Page} */
export function taskPage({ signal, id, shell }) {
  const tree = openTree(signal, id);
  const workingSet = openWorkingSet(signal, id);
  const record = openRecord(signal, id);
  const waits = new WaitList();
  const detail = new Live(signal, async () => {
    const data = await query(DETAIL, { id, kinds: INBOX_KINDS });
    if (data.task) feed.listen(); // A retry or a delivery can reopen a stream that had ended.
    await waits.update(data.task ? waitsToReplyTo(data.task, data.tasks).slice(0, SHOWN_WAITS) : []);
    if (data.task?.finishedAt) followLateChanges();
    return data;
  });
  const feed = new Feed(signal, id, () => [detail, tree, workingSet, record].forEach((part) => part.refresh()));
  detail.follow(TASK_CHANGED, { id }).poll(); // Run time is counted without an event.

  let followingLateChanges = false;
  function followLateChanges() {
    if (!followingLateChanges) detail.follow(LATE_CHANGES, { id });
    followingLateChanges = true;
  }

  /** @param {Query} data */
  function body({ task, tasks: waitingTasks }) {
    if (!task) return empty("alert", "There is no such task", "It was deleted, or this token may not see it.");
    const { budget } = task;
    const trail = [
      task.goal
        ? h("a", { href: `#/goals/${task.goal.id}` }, task.goal.objective)
        : h("a", { href: tasksPath() }, "Tasks"),
      taskLink(task.parent),
    ];
    return [
      heading(
        [h("bdi", task.title), h("span", { "aria-live": "polite" }, badge(task.state))],
        shell.owns(task) ? toolbar(task, detail, shell.isRequester()) : null,
        trail,
      ),
      h(
        ".split",
        h(
          ".sections",
          h(
            ".stack",
            statusCards(
              task,
              waitingTasks,
              waits,
              feed.messages.findLast((message) => message.task.id === id),
              shell.canCreate() && shell.owns(task),
              shell.isRequester(),
            ),
          ),
          requestSection(task),
          tree.view(task),
          progressSections(feed, task),
          workingSet.view(task, shell.canWrite() && shell.owns(task)),
          !shell.isRequester() && record.view(task),
        ),
        h(
          ".sections.aside",
          (task.plan || !shell.isRequester()) && planSection(task, detail),
          budget &&
            budgetSection(
              budget,
              !shell.isRequester() &&
                actionControl(
                  task,
                  "SET_BUDGET",
                  "Set limits",
                  () => editLimits(budget, () => detail.data?.task?.budget),
                  ".small",
                ),
            ),
          detailsSection(task, shell.owns(task)),
          section("Contract", null, contractFacts(task.contract)),
        ),
      ),
    ];
  }

  return { title: () => detail.data?.task?.title ?? "Task", view: () => loaded(detail, body) };
}
