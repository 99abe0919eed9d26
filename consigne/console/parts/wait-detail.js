/** For each kind of wait: what a person needs to see to decide, and how it came to close. */

import { sameJson } from "../api/json.js";
import { facts, json, prose } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { destination, moment, words } from "../ui/format.js";
import { amountsText, enoughText } from "./budget.js";
import { fileLinks } from "./files.js";
import { taskLink } from "./task-list.js";

/** @import * as Api from "schema" */
/**
 * @typedef {Api.QuestionWait | Api.ApprovalWait | Api.VerificationWait | Api.BudgetWait | Api.SignalWait
 *   | Api.ColleagueWait | Api.PredecessorWait | Api.TimerWait | Api.ReviewWait} AnyWait
 */

/** @param {Api.ProposedCall | Api.Call} call */
export const callView = (call) => h(".proposal", h("code", call.tool), json(call.arguments));

/** @param {Api.Call} earlier @param {Api.ProposedCall} proposed */
function differences(earlier, proposed) {
  if (earlier.tool !== proposed.tool) return null;
  const names = Object.keys({ ...earlier.arguments, ...proposed.arguments });
  const differing = names.filter((name) => !sameJson(earlier.arguments[name], proposed.arguments[name]));
  return h(
    "small",
    differing.length ? `The two calls differ in: ${differing.join(", ")}.` : "The two calls have the same arguments.",
  );
}

/** The earlier calls, then the one that may repeat them. @param {Api.ApprovalWait} wait */
function comparison({ approval, unreachedCalls, proposedCall, task }) {
  const title = approval === "REPEAT" ? "Already done" : "Already done, and not reached by this run";
  const earlier = unreachedCalls.map((call, index) =>
    h(
      ".proposal",
      unreachedCalls.length > 1 && h("strong", `Call ${index + 1}`),
      callView(call),
      facts({
        Result: call.state === "SUCCEEDED" ? json(call.result) : words(call.state),
        When: h(".wrapping", moment(call.startedAt)),
        By: call.task.id !== task?.id && taskLink(call.task),
      }),
      proposedCall && differences(call, proposedCall),
    ),
  );
  return h(
    ".columns.wide",
    h(".stack", h("h3", title), earlier),
    proposedCall && h(".stack", h("h3", "Proposed now"), callView(proposedCall)),
  );
}

/** Undefined if a person can confirm the stop now. @param {Api.Task} predecessor */
export const whyStopCannotBeConfirmed = ({ stopProof, actions }) =>
  stopProof
    ? "It has stopped, but a call that it made has yet to be verified."
    : actions.find(({ kind }) => kind === "CONFIRM_STOP")?.refusal?.message;

/** @param {AnyWait} wait */
export const waitLead = (wait) => (wait.__typename === "QuestionWait" ? wait.question : wait.reason);

/** @param {AnyWait} wait */
export function waitDetail(wait) {
  switch (wait.__typename) {
    case "QuestionWait":
      return wait.complaint && h("p.problem", `The agent could not use the last answer: ${wait.complaint}`);
    case "ApprovalWait":
      return [
        wait.unreachedCalls.length > 0 ? comparison(wait) : wait.proposedCall && callView(wait.proposedCall),
        wait.plan &&
          h(
            "ol.numbered",
            wait.plan.steps.map((step) => h("li", step.title)),
          ),
        wait.outcome && [prose(wait.outcome.summary), json(wait.outcome.data), fileLinks(wait.outcome.files)],
        wait.delivery && facts({ File: fileLinks([wait.delivery.file]), To: destination(wait.delivery.destination) }),
      ];
    case "VerificationWait":
      return [
        callView(wait.call),
        wait.finding &&
          (wait.call.lacksOnlyResult ? h("p.problem", wait.finding) : facts({ "The probe found": wait.finding })),
        wait.heldCall && [
          h("h3", "Held back until you answer"),
          callView(wait.heldCall),
          differences(wait.call, wait.heldCall),
        ],
      ];
    case "BudgetWait": {
      const budget = wait.task?.budget;
      return facts({
        Needs: amountsText(wait.needed),
        Used: budget && amountsText(budget.recorded),
        Enough: budget && enoughText(budget, wait.needed),
      });
    }
    case "ColleagueWait":
      return h("p", taskLink(wait.delegation.child));
    case "PredecessorWait":
      return facts({ Predecessor: taskLink(wait.predecessor), Now: whyStopCannotBeConfirmed(wait.predecessor) });
  }
}

/** @param {unknown} value */
const quoted = (value) => (typeof value === "string" ? `“${value}”` : JSON.stringify(value));

/** What `closingSentence` reads, besides `state` and `closedBy`. */
export const DECISION = `
  ... on QuestionWait { answer }
  ... on SignalWait { payload }
  ... on ApprovalWait { approval approved note changedArguments sameAs { id } proposedCall { tool } }
  ... on VerificationWait { call { result verification { verdict by note } } }`;

/** Who decided what. @param {AnyWait} wait A closed one. */
export function closingSentence(wait) {
  if (wait.state === "EXPIRED") return "The time ran out before anyone replied.";
  if (wait.state === "WITHDRAWN") return "Withdrawn: the task no longer needs this.";
  const who = wait.closedBy ?? "Someone";
  const noted = (/** @type {string | null | undefined} */ note) => (note ? `, with the note “${note}”.` : ".");
  switch (wait.__typename) {
    case "QuestionWait":
      return `${who} answered ${quoted(wait.answer)}.`;
    case "SignalWait":
      return `${who} sent the signal${wait.payload === null ? "" : ` with ${quoted(wait.payload)}`}.`;
    case "ApprovalWait":
      if (wait.sameAs) return `${who} said that it is the same action, so it did not run again${noted(wait.note)}`;
      if (wait.changedArguments)
        return `${who} approved it with the arguments ${quoted(wait.changedArguments)}${noted(wait.note)}`;
      if (wait.proposedCall && (wait.approval === "REPEAT" || wait.approval === "DIVERGENCE"))
        return `${who} ${wait.approved ? "said that it is a new action" : "refused it"}${noted(wait.note)}`;
      return `${who} ${wait.approved ? "approved" : "declined"} it${noted(wait.note)}`;
    case "VerificationWait": {
      const { verification, result } = wait.call;
      if (!verification) return "The call's result became known.";
      const happened = `happened${result === null ? "" : ` and gave ${quoted(result)}`}`;
      const verdict = verification.verdict === "HAPPENED" ? happened : "did not happen";
      return `${verification.by} said that it ${verdict}${noted(verification.note)}`;
    }
    case "ReviewWait":
      return "The review is over.";
    case "BudgetWait":
      return "There is room in the budget now.";
    case "PredecessorWait":
      return `The predecessor has stopped${wait.closedBy ? `, says ${wait.closedBy}` : ""}.`;
    default:
      return "The wait is over.";
  }
}
