/** One turn: the message and its amendments, the answer, and a panel that says where its task stands. */

import { mutate } from "../../api/mutations.js";
import { fileLinks } from "../../parts/files.js";
import { taskPath } from "../../parts/task-list.js";
import { takesReply, waitCard } from "../../parts/wait-card.js";
import { ShownWait } from "../../parts/wait-list.js";
import { facts, folded, json, prose } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { actionButton } from "../../ui/form.js";
import { moment, number, relative, words } from "../../ui/format.js";
import { badge } from "../../ui/status.js";
import { allows, cancel } from "../task/actions.js";
import { SHOWN_WAITS } from "../task/status-cards.js";

/** @import { Task, Turn } from "schema" */
/** @import { Child } from "../../ui/dom.js" */

/** What the agent said, by key. An outcome that only repeats the streamed text is left out. @param {Task} task */
export function answerTexts({ id, outputs, outcome }) {
  /** @type {[string, string][]} */
  const texts = outputs.filter(({ text }) => text.trim()).map((output) => [`${output.id} ${output.run}`, output.text]);
  const repeats = texts.some(([, text]) => text.trim() === outcome?.summary.trim());
  if (outcome && !repeats) texts.push([id, outcome.summary]);
  return texts;
}

/** @param {Child} byline @param {string} text @param {Turn["files"]} files */
const message = (byline, text, files) => h(".sent-message", h("small", byline), prose(text), fileLinks(files));

/** @param {Task} task */
function explanation({ state, agent, workerOnline, failure, stopReason, progress }) {
  if (state === "FAILED") return h("p.problem", h("bdi.prose", failure?.message));
  if (state === "CANCELLED") return prose(stopReason ?? "It was stopped before it finished.");
  if (state === "REPLACED") return h("p.quiet", "A later message took its place.");
  if (state === "QUEUED" && !workerOnline) {
    const missing = agent.online ? "this message's version of the agent" : "this agent";
    return h("p", `No worker runs ${missing} now. It starts when one does.`);
  }
  const [latest] = progress;
  if (state === "COMPLETED" || !latest) return null;
  return [
    latest.fraction != null && h("progress", { value: latest.fraction, "aria-label": "Progress" }),
    prose(latest.text),
  ];
}

/** @param {Task} task */
function controls(task) {
  const { id } = task;
  return [
    allows(task, "PAUSE") && actionButton("Pause", () => mutate("taskPause", { id }), ".small"),
    allows(task, "RESUME") && actionButton("Resume", () => mutate("taskResume", { id }), ".small"),
    allows(task, "RETRY") && actionButton("Retry", () => mutate("taskRetry", { id }), ".small"),
    allows(task, "CANCEL") && actionButton("Cancel", async () => cancel(task), ".small"),
  ];
}

/** @param {Turn} turn */
function panel({ task, waits }) {
  const { lastAttempt: attempt, pause } = task;
  return h(
    ".task-panel",
    h(
      ".controls",
      h("span", { "aria-live": "polite" }, badge(task.state)),
      h("span.tag", task.agent.name),
      h("a.grow", { href: taskPath(task) }, "Open the task"),
      h(".controls", controls(task)),
    ),
    explanation(task),
    task.state !== "COMPLETED" &&
      facts({
        "Last attempt": attempt && [
          `Number ${attempt.number}, started `,
          relative(attempt.startedAt),
          `: ${words(attempt.state)}`,
          attempt.error !== task.failure?.message && prose(attempt.error),
        ],
        Pause: pause && `${pause.requestedBy} ${pause.effectiveAt ? "paused it" : "asked for a pause"}.`,
        "Open waits": waits.length > 0 && number(waits.length),
        "Resumes next":
          task.nextResumeAt && h(".wrapping", relative(task.nextResumeAt), ", on ", moment(task.nextResumeAt)),
      }),
  );
}

/** For each card, how many texts the agent had written when it appeared. @type {WeakMap<ShownWait, number>} */
const textsBefore = new WeakMap();

/**
 * The agent's texts and the cards that take a reply, in the order in which they came. Later text goes below a card.
 * @param {Task} task @param {import("../../parts/wait-list.js").WaitList | undefined} replies
 * @param {import("../../parts/markdown.js").MarkdownTexts} markdown
 */
function exchange(task, replies, markdown) {
  const writing = task.state === "RUNNING" && task.outputs.some(({ done }) => !done);
  const texts = answerTexts(task).map(([key, text]) =>
    h(".answer", { key, "aria-busy": writing }, markdown.view(key, text)),
  );
  const shown = replies?.shown ?? [];
  for (const each of shown) if (!textsBefore.has(each)) textsBefore.set(each, texts.length);
  const cards = replies?.view(({ wait }) => ({ named: wait.task?.id !== task.id })) ?? [];
  const cardsAfter = (/** @type {number} */ count) =>
    cards.filter((_, index) => Math.min(textsBefore.get(shown[index]) ?? 0, texts.length) === count);
  return [cardsAfter(0), texts.map((text, index) => [text, cardsAfter(index + 1)])];
}

/**
 * @param {Turn} turn @param {import("../../parts/wait-list.js").WaitList | undefined} replies
 * @param {import("../../parts/markdown.js").MarkdownTexts} markdown
 */
export function turnView(turn, replies, markdown) {
  const { task } = turn;
  const passive = turn.waits.filter((wait) => !takesReply(wait));
  return h(
    "li.turn",
    { key: turn.id },
    message(relative(turn.sentAt), turn.text, turn.files),
    task.amendments.map(({ author, appliedAt, text, files }) =>
      message([`Amended by ${author}`, !appliedAt && " · not applied yet"], text, files),
    ),
    exchange(task, replies, markdown),
    task.outcome && [
      task.outcome.data !== null && folded("Data", json(task.outcome.data)),
      fileLinks(task.outcome.files),
    ],
    passive.slice(0, SHOWN_WAITS).map((wait) => waitCard(new ShownWait(wait), { named: wait.task?.id !== task.id })),
    panel(turn),
  );
}
