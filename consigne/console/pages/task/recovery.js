/** What can be done from one call of a task: retry from it, read its tool again, or fork. */

import { mutate } from "../../api/mutations.js";
import { sendOnce } from "../../parts/sending.js";
import { taskPath } from "../../parts/task-list.js";
import { openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { draftOf } from "../../ui/drafts.js";
import { guardedButton } from "../../ui/form.js";
import { actionControl } from "./actions.js";

/** @import { Call, Task } from "schema" */

const NO_REPEAT = "An effect that already happened is not repeated, and you are asked before a different one runs.";

/** @param {Task} task @param {Call} call */
function fork({ id }, call) {
  const draft = draftOf(`fork ${call.id}`);
  const send = (/** @type {string} */ idempotencyKey) =>
    mutate("taskFork", { id, fromCall: call.id, idempotencyKey }, "task { id }");
  openDialog({
    title: `Fork at this call of ${call.tool}?`,
    intro: `A new task goes on from just before this call, and this one stays as it is. ${NO_REPEAT}`,
    draft,
    confirm: "Fork the task",
    async submit() {
      const { task } = await sendOnce(draft, send, "fork");
      if (task) location.hash = taskPath(task);
    },
  });
}

/** @param {Task} task @param {Call} call */
const retryFrom = ({ id }, call) =>
  openDialog({
    title: `Retry from this call of ${call.tool}?`,
    intro: `The reads and the failed calls from here on run again. ${NO_REPEAT}`,
    confirm: "Retry the task",
    submit: () => mutate("taskRetry", { id, fromCall: call.id }),
  });

/** @param {Task} task @param {Call} call */
const reread = ({ id }, { tool }) =>
  openDialog({
    title: `Read ${tool} again?`,
    intro: `Every call of it in this task runs again, and the task goes on with the new results. ${NO_REPEAT}`,
    confirm: "Retry the task",
    submit: () => mutate("taskRetry", { id, rereadTool: tool }),
  });

/** @param {Task} task */
function retryRefusal(task) {
  if (task.state === "RUNNING") return "The task is running. Pause it first.";
  if (task.finishedAt && task.state !== "FAILED") return "The task is finished for good. Fork it instead.";
  const { refusal } = task.actions.find(({ kind }) => kind === "RETRY") ?? {};
  return refusal?.code === "FORBIDDEN" ? refusal.message : undefined;
}

/** @param {Task} task @param {Call} call */
export const recoveryControls = (task, call) =>
  h(
    ".controls",
    guardedButton("Retry from here", () => retryFrom(task, call), retryRefusal(task), ".small"),
    call.effect === "READ" && guardedButton("Read again", () => reread(task, call), retryRefusal(task), ".small"),
    actionControl(task, "FORK", "Fork from here", () => fork(task, call), ".small"),
  );
