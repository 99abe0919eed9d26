/** The controls that steer a task. The server says which are allowed, and why the others are not. */

import { mutate } from "../../api/mutations.js";
import { filePicker, uploadFiles } from "../../parts/file-picker.js";
import { sendOnce, sharedEdit } from "../../parts/sending.js";
import { taskPath, tasksPath } from "../../parts/task-list.js";
import { openDialog } from "../../ui/dialog.js";
import { draftOf } from "../../ui/drafts.js";
import { field, guardedButton, input, textarea, textOf } from "../../ui/form.js";
import { amendedSince, amendmentsOf } from "./origin.js";

/** @import { ActionKind, Query, Task } from "schema" */
/** @import { Live } from "../../api/live.js" */

/** @param {Task} task @param {ActionKind} kind */
export const allows = (task, kind) => task.actions.some((action) => action.kind === kind && action.allowed);

/** @param {Task} task @param {ActionKind} kind @param {string} label @param {() => unknown} act @param {string} [look] */
export const actionControl = (task, kind, label, act, look) =>
  guardedButton(label, act, task.actions.find((action) => action.kind === kind)?.refusal?.message, look);

/** @param {Task} task @param {Live<Query>} live */
function amend(task, live) {
  const draft = draftOf(`amend ${task.id}`);
  const edit = sharedEdit(draft, live, () => amendmentsOf(live.data?.task ?? task));
  openDialog({
    title: "Amend the task",
    intro: "Refine the same deliverable. Work that still applies is kept. To ask for something else, replace the task.",
    draft,
    fields: () => [
      field("Amendment", textarea("text", { required: true, rows: 4 })),
      filePicker(draft),
      edit.changes(amendedSince),
    ],
    confirm: "Send the amendment",
    async submit(data, sending) {
      const fields = { text: data.get("text"), files: await uploadFiles(draft, sending) };
      const send = (/** @type {string} */ idempotencyKey) =>
        edit.send((expectedRevision) =>
          mutate("taskAmend", { id: task.id, input: { ...fields, expectedRevision, idempotencyKey } }),
        );
      return sendOnce(draft, send, "amendment");
    },
  });
}

/** @param {Task} task */
export const cancel = ({ id }) =>
  openDialog({
    title: "Cancel this task?",
    intro: "It stops for good, with everything that it delegated. What it has already done is not undone.",
    draft: draftOf(`cancel ${id}`),
    fields: () => field("Reason (optional)", input("reason")),
    confirm: "Cancel the task",
    dangerous: true,
    submit: (data) => mutate("taskCancel", { id, reason: textOf(data, "reason") }),
  });

/** @param {Task} task */
const upgrade = ({ id, agent }) =>
  openDialog({
    title: agent.version ? `Upgrade to version ${agent.version}?` : "Upgrade to the current code?",
    intro:
      "The newer code replays the task's record. If it leaves an effect behind, you are asked before another runs.",
    confirm: "Upgrade the task",
    submit: () => mutate("taskUpgrade", { id }),
  });

/** @param {Task} task */
const erase = ({ id }) =>
  openDialog({
    title: "Delete this task?",
    intro: "Its whole tree, files and record are erased. This cannot be undone.",
    confirm: "Delete the task",
    dangerous: true,
    submit: () => mutate("taskDelete", { id }).then(() => (location.hash = tasksPath())),
  });

/** @param {Task} task @param {Live<Query>} live @param {boolean} isRequester Leaves out what that role can never do. */
export function toolbar(task, live, isRequester) {
  const { id } = task;
  return [
    task.pause && !task.finishedAt
      ? actionControl(task, "RESUME", "Resume", () => mutate("taskResume", { id }))
      : actionControl(task, "PAUSE", "Pause", () => mutate("taskPause", { id })),
    actionControl(task, "AMEND", "Amend", () => amend(task, live)),
    !isRequester && actionControl(task, "REPLACE", "Replace", () => (location.hash = `${taskPath(task)}/replace`)),
    !isRequester && actionControl(task, "RETRY", "Retry", () => mutate("taskRetry", { id })),
    task.version !== task.agent.version &&
      (!task.finishedAt || task.state === "FAILED") &&
      actionControl(task, "UPGRADE", "Upgrade", () => upgrade(task)),
    actionControl(task, "CANCEL", "Cancel", () => cancel(task)),
    !isRequester && task.finishedAt && actionControl(task, "DELETE", "Delete", () => erase(task)),
  ];
}
