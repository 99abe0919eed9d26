/** The top of a task's page: where it stands, why it stopped, what resumes it, and the control that does so. */

import { mutate } from "../../api/mutations.js";
import { fileLinks } from "../../parts/files.js";
import { taskLink } from "../../parts/task-list.js";
import { INBOX_KINDS, waitCard } from "../../parts/wait-card.js";
import { confirmStop } from "../../parts/wait-controls.js";
import { card, json, prose } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { actionButton } from "../../ui/form.js";
import { elapsed, number, relative, words } from "../../ui/format.js";
import { allows } from "./actions.js";

/** @import { Outcome, ProgressMessage, Task, TaskConnection } from "schema" */
/** @import { Child } from "../../ui/dom.js" */

const SHOWN_WAITS = 5;

/**
 * @param {string} title @param {import("../../ui/status.js").Tone} tone @param {import("../../ui/icons.js").IconName} icon
 * @param {Child} when @param {Child[]} body
 */
const notice = (title, tone, icon, when, ...body) =>
  card({ key: title, tone, icon, label: [h("h2", title), h("small", when)] }, body);

/** @param {Outcome} outcome @param {Child} when @param {boolean} canWrite */
function outcomeCard({ kind, summary, data, files, followUps }, when, canWrite) {
  const proposals = followUps.map(({ id, request, agent, task }) =>
    h(
      "li",
      { key: id },
      h("p", taskLink(task) ?? request, " ", h("span.tag", agent.name)),
      task
        ? h("small", "Started")
        : canWrite && actionButton("Start", () => mutate("followUpAccept", { id }), ".small"),
    ),
  );
  const impossible = kind === "IMPOSSIBILITY";
  return notice(
    words(kind),
    impossible ? "neutral" : "good",
    impossible ? "struck" : "done",
    when,
    h(".lead", prose(summary)),
    json(data),
    fileLinks(files),
    proposals.length > 0 && [h("h3", "Proposed follow-ups"), h("ul.follow-ups", proposals)],
  );
}

/** @param {Task} task @param {ProgressMessage | undefined} latest @param {boolean} canWrite */
function stateCard(task, latest, canWrite) {
  const ended = task.finishedAt && relative(task.finishedAt);
  switch (task.state) {
    case "QUEUED":
      return task.agent.online
        ? notice("Queued", "neutral", "ring", null, h("p", "It starts as soon as a worker has room."))
        : notice(
            "Queued",
            "attention",
            "alert",
            null,
            h("p", "No worker runs the agent ", h("code", task.agent.name), " now. It starts when one does."),
          );
    case "RUNNING":
      return notice(
        "Running",
        "busy",
        "spinner",
        elapsed(task.createdAt, null),
        latest?.fraction != null && h("progress", { value: latest.fraction, "aria-label": "Progress" }),
        h(
          "p.quiet",
          latest?.fraction != null ? `${Math.round(latest.fraction * 100)}% done. ` : "",
          "It goes on if you close this page.",
        ),
      );
    case "STOPPING":
      return notice("Stopping", "attention", "stopped", null, h("p", "It ends once the calls in flight are recorded."));
    case "FAILED":
      return notice(
        "Failed",
        "bad",
        "failed",
        ended,
        h(".lead", prose(task.failure?.message)),
        h(
          "p.quiet",
          h("code.tag", task.failure?.code),
          allows(task, "RETRY") && " A retry continues from its journal and redoes only what failed.",
        ),
        allows(task, "RETRY") &&
          actionButton("Continue from the failure", () => mutate("taskRetry", { id: task.id }), ".primary"),
      );
    case "CANCELLED":
      return notice(
        "Cancelled",
        "neutral",
        "struck",
        ended,
        prose(task.failure?.message ?? "It was stopped before it finished."),
      );
    case "REPLACED":
      return notice(
        "Replaced",
        "neutral",
        "forward",
        ended,
        h("p", "The work goes on in ", taskLink(task.replacedBy) ?? "another task", "."),
      );
    case "COMPLETED":
      return task.outcome && outcomeCard(task.outcome, ended, canWrite);
  }
}

/** @param {Task} task */
const pauseCard = (task) =>
  task.pause &&
  !task.finishedAt &&
  notice(
    task.pause.effectiveAt ? "Paused" : "Pausing",
    "neutral",
    "paused",
    relative(task.pause.requestedAt),
    h(
      "p",
      `${task.pause.requestedBy} asked for a pause. `,
      task.pause.effectiveAt ? "Only resuming lifts it." : "It takes effect once the calls in flight are recorded.",
    ),
    allows(task, "RESUME") && actionButton("Resume the task", () => mutate("taskResume", { id: task.id }), ".primary"),
  );

/**
 * @param {Task} task
 * @param {TaskConnection} held Tasks of its tree that wait for a person, if it is a root.
 * @param {ProgressMessage | undefined} latest @param {boolean} canWrite
 */
export function standing(task, held, latest, canWrite) {
  const colleagues = task.waits.filter(({ kind }) => kind === "COLLEAGUE");
  const own = colleagues.length > 1 ? task.waits.filter(({ kind }) => kind !== "COLLEAGUE") : task.waits;
  const below = held.nodes.filter(({ id }) => id !== task.id).flatMap(({ waits }) => waits);
  const waits = [...own, ...below].filter((wait) => wait.task?.id === task.id || INBOX_KINDS.includes(wait.kind));
  waits.sort((a, b) => Number(INBOX_KINDS.includes(b.kind)) - Number(INBOX_KINDS.includes(a.kind)));
  // A card that comes and goes stands below the controls, which would otherwise jump under the pointer.
  const passing = task.state === "RUNNING" || task.state === "QUEUED";
  return [
    !passing && stateCard(task, latest, canWrite),
    pauseCard(task),
    allows(task, "CONFIRM_STOP") &&
      notice(
        "No proof that it stopped",
        "attention",
        "alert",
        null,
        h("p", "Its successor waits until its worker is known to have stopped."),
        confirmStop(task),
      ),
    waits.slice(0, SHOWN_WAITS).map((wait) => waitCard(wait, wait.task?.id !== task.id)),
    (waits.length > SHOWN_WAITS || held.totalCount > held.nodes.length) &&
      h(
        "p.quiet",
        "More waits are open. Those that need a person are in the ",
        h("a", { href: "#/inbox" }, "inbox"),
        ".",
      ),
    passing && stateCard(task, latest, canWrite),
    colleagues.length > 1 &&
      notice(
        `Waiting for ${number(colleagues.length)} colleagues`,
        "neutral",
        "clock",
        relative(colleagues[0].since),
        h("p.quiet", "It goes on by itself as they finish."),
      ),
  ];
}
