/** The controls that steer a task. The server says which are allowed, and why the others are not. */

import { upload } from "../../api/http.js";
import { mutate, newIdempotencyKey } from "../../api/mutations.js";
import { filePicker } from "../../parts/files.js";
import { taskPath } from "../../parts/task-list.js";
import { openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { field, form, input, textarea, textOf } from "../../ui/form.js";

/** @import { ActionKind, Task } from "schema" */

/** @param {Task} task @param {ActionKind} kind */
export const allows = (task, kind) => task.actions.some((action) => action.kind === kind && action.allowed);

/**
 * A refused control stays focusable, so that a keyboard or a finger can bring up the reason.
 * @param {Task} task @param {ActionKind} kind @param {string} label @param {() => unknown} act @param {string} [look]
 */
export function actionControl(task, kind, label, act, look = "") {
  const refusal = task.actions.find((action) => action.kind === kind)?.refusal;
  const id = `refusal-${kind}`;
  const props = refusal ? { type: "button", "aria-disabled": true, "aria-describedby": id, tabindex: 0 } : {};
  return h(
    ".action",
    { key: kind },
    form(async () => act(), null, h(`button.button${look}`, props, label)),
    refusal && h("span.reason", { id, role: "tooltip" }, refusal.message),
  );
}

/** @param {Task} task */
function amend({ id, revision: expectedRevision }) {
  const picker = filePicker();
  const idempotencyKey = newIdempotencyKey();
  openDialog({
    title: "Amend the task",
    intro: "Refine the same deliverable. Work that still applies is kept. To ask for something else, replace the task.",
    fields: () => [field("Amendment", textarea("text", { required: true, rows: 4 })), picker.view()],
    confirm: "Send the amendment",
    submit: async (data) =>
      mutate("taskAmend", {
        id,
        input: { expectedRevision, text: data.get("text"), files: await upload(picker.files), idempotencyKey },
      }),
  });
}

/** @param {Task} task */
const cancel = ({ id }) =>
  openDialog({
    title: "Cancel this task?",
    intro: "It stops for good, with everything that it delegated. What it has already done is not undone.",
    fields: () => field("Reason (optional)", input("reason")),
    confirm: "Cancel the task",
    dangerous: true,
    submit: (data) => mutate("taskCancel", { id, reason: textOf(data, "reason") }),
  });

/** @param {Task} task */
const erase = ({ id }) =>
  openDialog({
    title: "Delete this task?",
    intro: "Its whole tree, files and record are erased. This cannot be undone.",
    confirm: "Delete the task",
    dangerous: true,
    submit: () => mutate("taskDelete", { id }).then(() => (location.hash = "#/")),
  });

/** @param {Task} task */
export function toolbar(task) {
  const { id } = task;
  return [
    task.pause && !task.finishedAt
      ? actionControl(task, "RESUME", "Resume", () => mutate("taskResume", { id }))
      : actionControl(task, "PAUSE", "Pause", () => mutate("taskPause", { id })),
    actionControl(task, "AMEND", "Amend", () => amend(task)),
    actionControl(task, "REPLACE", "Replace", () => (location.hash = `${taskPath(task)}/replace`)),
    actionControl(task, "RETRY", "Retry", () => mutate("taskRetry", { id })),
    actionControl(task, "CANCEL", "Cancel", () => cancel(task)),
    task.finishedAt && actionControl(task, "DELETE", "Delete", () => erase(task)),
  ];
}
