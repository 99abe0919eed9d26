/** A wait: why the task stopped, what resumes it and the control that does so; once it has closed, who decided what. */

import { refreshAll } from "../api/live.js";
import { card, prose } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { form } from "../ui/form.js";
import { moment, relative } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { AMOUNTS, BUDGET, enoughText } from "./budget.js";
import { FILE } from "./files.js";
import { taskPath } from "./task-list.js";
import { closingSentence, DECISION, waitDetail, waitLead } from "./wait-detail.js";

/** @import { WaitKind } from "schema" */
/** @import { Child } from "../ui/dom.js" */
/** @import { ShownWait } from "./wait-list.js" */

/** The kinds of wait that need a person. @type {WaitKind[]} */
export const INBOX_KINDS = ["QUESTION", "APPROVAL", "VERIFICATION", "BUDGET", "PREDECESSOR"];

/** Whether the wait's card can have a form. @param {import("schema").Wait} wait */
export const takesReply = ({ kind }) => kind === "SIGNAL" || INBOX_KINDS.includes(kind);

export const WAIT = `fragment ShownWait on Wait {
  __typename id kind state reason resumesWhen since until closedBy viewerCanResolve taskTitle addressee
  task { id finishedAt pause { requestedBy } }
  ... on QuestionWait { question choices answerSchema complaint }
  ... on ColleagueWait { delegation { child { id title } } }
  ... on SignalWait { signal payloadSchema }
  ... on ApprovalWait {
    acceptsSameAs argumentsSchema
    proposedCall { tool arguments }
    plan { steps { key title } }
    outcome { summary data files ${FILE} }
    delivery { file ${FILE} destination { transport to } }
    unreachedCalls { id tool arguments state result startedAt task { id title } }
  }
  ... on VerificationWait {
    finding heldCall { tool arguments }
    call { id tool arguments resultSchema tryNumber isSend lacksOnlyResult }
  }
  ... on BudgetWait { needed ${AMOUNTS} task { ${BUDGET} } }
  ... on PredecessorWait { predecessor { id title stopProof { kind } actions { kind refusal { message } } } }
  ${DECISION}
}`;

/** @type {Record<WaitKind, string>} */
const LABELS = {
  QUESTION: "Question",
  APPROVAL: "Approval",
  VERIFICATION: "Did this happen?",
  BUDGET: "Out of budget",
  PREDECESSOR: "Waiting for its predecessor to stop",
  SIGNAL: "Waiting for a signal",
  COLLEAGUE: "Waiting for a colleague",
  DEADLINE: "Sleeping",
  RETRY: "Waiting to try again",
};

/** @param {ShownWait["wait"]} wait */
function title(wait) {
  const label = LABELS[wait.kind];
  if (wait.__typename === "ReviewWait") return "Under review";
  if (wait.__typename === "VerificationWait")
    return wait.call.lacksOnlyResult ? "What was its result?" : `${label} Try ${wait.call.tryNumber}`;
  if (wait.__typename === "ApprovalWait" && wait.unreachedCalls.length > 0)
    return wait.proposedCall ? "Is this a repeat?" : "Finish despite these calls?";
  return wait.addressee ? `${label} for ${wait.addressee.replace(/^group:/, "")}` : label;
}

/** A wait about a file's delivery does not hold up its task. @param {ShownWait["wait"]} wait */
const isAboutSend = (wait) =>
  wait.__typename === "VerificationWait" ? wait.call.isSend : wait.__typename === "ApprovalWait" && wait.delivery;

/** The server words a timer's time in UTC, so it is given again in the browser's zone. @param {ShownWait["wait"]} wait */
function endingCondition({ __typename, resumesWhen, until }) {
  if (!until) return resumesWhen;
  if (__typename === "TimerWait") return h("span.wrapping", "It is ", moment(until), ", ", relative(until), ".");
  return [resumesWhen, " Time is up ", relative(until), "."];
}

/** What a card says when there is no closed wait to describe. */
const ENDINGS = {
  deleted: "Its task has been deleted.",
  reopened: "This was closed, and has since been asked again on a new card.",
};

/** Who decided what, and whether the person's own reply was used. @param {ShownWait} shown A closed one. */
export function decision({ closed, sent, draft }) {
  const unused = sent === "late" ? "Your reply was not used. " : !sent && draft.started && "Yours was not sent. ";
  return h(
    ".decision",
    { role: "status", tabindex: 0, "data-lost": Boolean(unused) },
    unused && h("strong", unused),
    h("bdi", typeof closed === "string" ? ENDINGS[closed] : closed && closingSentence(closed)),
  );
}

/** For limits that were saved without ending the wait. @param {import("schema").BudgetWait} wait */
const whyStillWaiting = ({ task, needed }) =>
  task?.pause && task.budget && !enoughText(task.budget, needed)
    ? h("p", { role: "status" }, h("strong", "The limits are enough now. The task goes on when it is resumed."))
    : h("p.problem", { role: "status" }, "The limits were saved, but the task is still waiting for room.");

/** A closed card keeps the height that it had, so that the cards below it stay where they are. */
const heights = new ResizeObserver((entries) => {
  for (const { target, borderBoxSize } of entries) {
    if (!target.isConnected) heights.unobserve(target);
    else if (!target.hasAttribute("data-closed"))
      /** @type {HTMLElement} */ (target).style.setProperty("--open-height", `${borderBoxSize[0].blockSize}px`);
  }
});

/**
 * @param {ShownWait} shown
 * @param {{ named?: boolean, selector?: Child, dismiss?: (event: Event) => void }} [options] `named`: say which task it holds up.
 */
export function waitCard(shown, { named = false, selector, dismiss } = {}) {
  const { wait, closed, draft } = shown;
  const urgent = !closed && INBOX_KINDS.includes(wait.kind) && wait.__typename !== "ReviewWait";
  const reply = shown.reply();
  const label = [
    selector,
    h("h2", title(wait)),
    named && (wait.task ? h("a", { href: taskPath(wait.task) }, wait.taskTitle) : h("span", wait.taskTitle)),
    h("small", relative(wait.since)),
    h(
      ".dismiss-room",
      closed && h("button.icon-button", { "aria-label": "Dismiss", title: "Dismiss", onclick: dismiss }, icon("close")),
    ),
  ];
  const props = {
    "data-closed": Boolean(closed),
    "data-typed": draft.started,
    mounted: (/** @type {Element} */ element) => heights.observe(element),
  };
  /** The form stays locked until the card shows what came of the reply. @param {FormData} data */
  async function submit(data) {
    await shown.send(data);
    await refreshAll();
    shown.outlastedReply = !shown.closed;
  }
  const holdsUpTask = !wait.task?.finishedAt && !isAboutSend(wait);
  const pause = holdsUpTask && wait.task?.pause;
  return card(
    {
      key: shown.key,
      tone: urgent ? "attention" : "neutral",
      icon: closed ? "done" : urgent ? "alert" : "clock",
      label,
      props,
    },
    h(".lead", prose(waitLead(wait))),
    waitDetail(wait),
    !closed &&
      h(
        "p.quiet",
        h("strong", holdsUpTask ? "Resumes when: " : "Closes when: "),
        endingCondition(wait),
        pause && h("strong", ` ${pause.requestedBy} has paused the task, so it must also be resumed.`),
      ),
    reply && form(submit, reply.fields, !closed && [reply.buttons, reply.ownButton], { draft }),
    !closed && shown.outlastedReply && wait.__typename === "BudgetWait" && whyStillWaiting(wait),
    closed && decision(shown),
  );
}
