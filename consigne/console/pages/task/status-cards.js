/** The top of a task's page: where it stands, why it stopped, what resumes it, and the control that does so. */

import { mutate } from "../../api/mutations.js";
import { fileLinks } from "../../parts/files.js";
import { taskLink } from "../../parts/task-list.js";
import { INBOX_KINDS, takesReply, waitCard } from "../../parts/wait-card.js";
import { callView } from "../../parts/wait-detail.js";
import { ShownWait } from "../../parts/wait-list.js";
import { confirmStop } from "../../parts/wait-replies.js";
import { card, json, prose, traceback } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { draftOf } from "../../ui/drafts.js";
import { actionButton, form } from "../../ui/form.js";
import { elapsed, number, plural, relative, words } from "../../ui/format.js";
import { allows } from "./actions.js";

/** @import { Outcome, ProgressMessage, Task, TaskConnection } from "schema" */
/** @import { Child } from "../../ui/dom.js" */

export const SHOWN_WAITS = 5;

/**
 * @param {string} title @param {import("../../ui/status.js").Tone} tone @param {import("../../ui/icons.js").IconName} icon
 * @param {Child} when @param {Child[]} body
 */
const notice = (title, tone, icon, when, ...body) =>
  card({ key: title, tone, icon, label: [h("h2", title), h("small", when)] }, body);

/** @param {Outcome} outcome @param {Child} when @param {boolean} canCreate */
function outcomeCard({ kind, summary, data, files, followUps }, when, canCreate) {
  const proposals = followUps.map(({ id, request, agent, accepted, task }) =>
    h(
      "li",
      { key: id },
      h("p", taskLink(task) ?? request, " ", h("span.tag", agent.name)),
      accepted
        ? h("small", task ? "Started" : "Started, and since deleted")
        : canCreate && actionButton("Start", () => mutate("followUpAccept", { id }), ".small"),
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

/** @param {Task} task @param {ProgressMessage | undefined} latest @param {boolean} canCreate */
function stateCard(task, latest, canCreate) {
  const ended = task.finishedAt && relative(task.finishedAt);
  switch (task.state) {
    case "QUEUED":
      return task.workerOnline
        ? notice("Queued", "neutral", "ring", null, h("p", "It starts as soon as a worker has room."))
        : notice(
            "Queued",
            "attention",
            "alert",
            null,
            h(
              "p",
              "No worker runs the agent ",
              h("code", task.agent.name),
              task.version !== task.agent.version
                ? " at this task's version now. It goes on when one does, or once it is upgraded."
                : " now. It starts when one does.",
            ),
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
        task.failure?.traceback && traceback(task.failure.traceback),
        allows(task, "RETRY") &&
          actionButton("Continue from the failure", () => mutate("taskRetry", { id: task.id }), ".primary"),
      );
    case "CANCELLED":
      return notice(
        "Cancelled",
        "neutral",
        "struck",
        ended,
        prose(task.stopReason ?? task.failure?.message ?? "It was stopped before it finished."),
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
      return task.outcome && outcomeCard(task.outcome, ended, canCreate);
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

/** @param {Task} task */
function stopProofCard(task) {
  const { stopProof } = task;
  if (stopProof?.kind === "CONFIRMED_BY_PERSON")
    return notice("Its stop is confirmed", "neutral", "done", null, prose(`${stopProof.by}: ${stopProof.note}`));
  if (!allows(task, "CONFIRM_STOP")) return null;
  const { send, fields, buttons } = confirmStop(task);
  return notice(
    "No proof that it stopped",
    "attention",
    "alert",
    null,
    h("p", "Its successor waits until its worker is known to have stopped."),
    form(send, fields, buttons, { draft: draftOf(`stop ${task.id}`) }),
  );
}

/**
 * An outcome must not look certain while an effect behind it is not.
 * @param {Task} task @param {Task["unverifiedCalls"]} withoutCard The unverified calls that have no card of their own on this page.
 */
const unverifiedCard = ({ id, unverifiedCalls: calls }, withoutCard) =>
  calls.length > 0 &&
  notice(
    `${plural(calls.length, "call")} may or may not have happened`,
    "attention",
    "alert",
    null,
    h(
      "ul.stack",
      withoutCard
        .slice(0, SHOWN_WAITS)
        .map((call) =>
          h("li", { key: call.id }, callView(call), call.task.id !== id && h("small", "By ", taskLink(call.task))),
        ),
    ),
    h(
      "p.quiet",
      "This stays in doubt until someone checks. Each question is in the ",
      h("a", { href: "#/inbox" }, "inbox"),
      ".",
    ),
  );

/**
 * The waits that a person can end from this page.
 * @param {Task} task @param {TaskConnection} waitingTasks Tasks of its tree that wait for a person, if it is a root.
 */
export function waitsToReplyTo(task, waitingTasks) {
  const below = waitingTasks.nodes.filter(({ id }) => id !== task.id).flatMap(({ waits }) => waits);
  const personal = [...task.waits, ...below].filter(({ kind }) => INBOX_KINDS.includes(kind));
  return [...personal, ...task.waits.filter(({ kind }) => kind === "SIGNAL")];
}

/**
 * The cards that take a reply come first, so that those which come and go never move them.
 * @param {Task} task @param {TaskConnection} waitingTasks @param {import("../../parts/wait-list.js").WaitList} list
 * @param {ProgressMessage | undefined} latest @param {boolean} canCreate
 * @param {boolean} isRequester A requester is told that a review is under way, and not which call is in doubt.
 */
export function statusCards(task, waitingTasks, list, latest, canCreate, isRequester) {
  const colleagues = task.waits.filter(({ kind }) => kind === "COLLEAGUE");
  const passive = task.waits.filter(
    (wait) => !takesReply(wait) && (wait.kind !== "COLLEAGUE" || colleagues.length === 1),
  );
  const asked = list.open.map(({ wait }) => "call" in wait && wait.call.id);
  const withoutCard = task.unverifiedCalls.filter(({ id }) => !asked.includes(id));
  const unshown =
    waitsToReplyTo(task, waitingTasks).length > list.open.length || waitingTasks.totalCount > waitingTasks.nodes.length;
  return [
    list.view(({ wait }) => ({ named: wait.task?.id !== task.id })),
    pauseCard(task),
    stopProofCard(task),
    !isRequester && (task.finishedAt || withoutCard.length > 0) && unverifiedCard(task, withoutCard),
    stateCard(task, latest, canCreate),
    passive.slice(0, SHOWN_WAITS).map((wait) => waitCard(new ShownWait(wait))),
    (unshown || passive.length > SHOWN_WAITS) &&
      h(
        "p.quiet",
        "More waits are open. Those that need a person are in the ",
        h("a", { href: "#/inbox" }, "inbox"),
        ".",
      ),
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
