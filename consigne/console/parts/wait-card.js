/** An open wait: why the task stopped, what resumes it, and the control that does so. */

import { card, prose } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { relative } from "../ui/format.js";
import { AMOUNTS, BUDGET } from "./budget.js";
import { FILE } from "./files.js";
import { taskPath } from "./task-list.js";
import { waitControl, waitDetail } from "./wait-controls.js";

/** @import { Wait, WaitKind } from "schema" */

/** The waits that a person ends. @type {WaitKind[]} */
export const INBOX_KINDS = ["QUESTION", "APPROVAL", "VERIFICATION", "BUDGET", "PREDECESSOR"];

export const WAIT = `fragment OpenWait on Wait {
  __typename id kind reason resumesWhen since until viewerCanResolve taskTitle task { id }
  ... on QuestionWait { question choices answerSchema addressee }
  ... on ColleagueWait { delegation { child { id title } } }
  ... on SignalWait { signal }
  ... on ApprovalWait {
    approval
    proposedCall { tool arguments }
    plan { steps { key title } }
    outcome { summary data files ${FILE} }
    delivery { file ${FILE} destination { transport to } }
    unreachedCalls { id tool arguments }
  }
  ... on VerificationWait { finding call { id tool arguments resultSchema } }
  ... on BudgetWait { needed ${AMOUNTS} task { ${BUDGET} } }
  ... on PredecessorWait { predecessor { id title } }
}`;

/** @type {Record<WaitKind, string>} */
const LABELS = {
  QUESTION: "Question",
  APPROVAL: "Approval needed",
  VERIFICATION: "Did this happen?",
  BUDGET: "Out of budget",
  PREDECESSOR: "Waiting for its predecessor to stop",
  SIGNAL: "Waiting for a signal",
  COLLEAGUE: "Waiting for a colleague",
  DEADLINE: "Sleeping",
  RETRY: "Waiting to try again",
};

/** @param {Wait} wait @param {boolean} [named] Whether to say which task it holds up. */
export function waitCard(wait, named = false) {
  const personal = INBOX_KINDS.includes(wait.kind);
  const question = wait.kind === "QUESTION" ? /** @type {import("schema").QuestionWait} */ (wait) : null;
  const label = [
    h("h2", LABELS[wait.kind], question?.addressee && ` for ${question.addressee}`),
    named && (wait.task ? h("a", { href: taskPath(wait.task) }, wait.taskTitle) : h("span", wait.taskTitle)),
    h("small", relative(wait.since)),
  ];
  return card(
    { key: wait.id, tone: personal ? "attention" : "neutral", icon: personal ? "alert" : "clock", label },
    h(".lead", prose(question?.question ?? wait.reason)),
    waitDetail(wait),
    h(
      "p.quiet",
      h("strong", "Resumes when: "),
      wait.resumesWhen,
      wait.until && [" Time is up ", relative(wait.until), "."],
    ),
    wait.viewerCanResolve && waitControl(wait),
  );
}
