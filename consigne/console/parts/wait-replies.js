/** For each kind of wait: the fields and buttons with which a person ends it, and what they send. */

import { mutate } from "../api/mutations.js";
import { h } from "../ui/dom.js";
import { field, input, select, textOf } from "../ui/form.js";
import { redrawing } from "../ui/screen.js";
import { limitFields, setLimits } from "./budget.js";
import { schemaFields } from "./schema-fields.js";
import { sendOnce } from "./sending.js";
import { whyStopCannotBeConfirmed } from "./wait-detail.js";

/** @import * as Api from "schema" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Draft } from "../ui/drafts.js" */

/**
 * @typedef {object} Reply
 * @property {Child} [fields]
 * @property {Child} buttons
 * @property {Child} [ownButton] A button that only the wait's own card shows, and not the dialog for several waits.
 * @property {(data: FormData) => Promise<unknown>} send
 * @property {unknown[]} [likeness] What shapes the reply, such as the kind of wait and its choices. Waits for which it
 *   is equal can be given one reply together.
 */

/** @type {Record<Api.RepeatAnswer, string>} */
const REPEAT_ANSWERS = {
  NEW_ACTION: "New action: run it",
  SAME_ACTION: "Same action: take the earlier result",
  REFUSE: "Refuse it",
};

/**
 * @param {import("./wait-detail.js").AnyWait} wait @param {Draft} draft
 * @param {unknown} [refusedAnswer] What to start from, if the question is being asked again.
 * @returns {Reply | undefined}
 */
export function waitReply(wait, draft, refusedAnswer) {
  switch (wait.__typename) {
    case "QuestionWait":
      return answer(wait, draft, refusedAnswer);
    case "ApprovalWait":
      return decide(wait, draft);
    case "VerificationWait":
      return verify(wait, draft);
    case "BudgetWait":
      return wait.task?.budget ? raise(wait.task.budget) : undefined;
    case "SignalWait":
      return signal(wait, draft);
    case "PredecessorWait":
      return whyStopCannotBeConfirmed(wait.predecessor) ? undefined : confirmStop(wait.predecessor);
  }
}

/** @param {Api.QuestionWait} wait @param {Draft} draft @param {unknown} value @returns {Reply} */
function answer({ id: waitId, choices, answerSchema }, draft, value) {
  const likeness = ["question", choices, answerSchema];
  if (choices) {
    return {
      likeness,
      buttons: choices.map((choice, value) => h("button.button.choice", { name: "choice", value }, choice)),
      send: (data) => mutate("questionAnswer", { waitId, answer: choices[Number(data.get("choice"))] }),
    };
  }
  const schema = answerSchema ?? { type: "string" };
  const { view, read } = schemaFields(draft, schema, { name: "answer", label: "Your answer", value });
  return {
    likeness,
    fields: view,
    buttons: h("button.button.primary", "Answer"),
    send: (data) => mutate("questionAnswer", { waitId, answer: read(data) ?? null }),
  };
}

/** @param {Api.ApprovalWait} wait @param {Draft} draft @returns {Reply} */
function decide({ id: waitId, unreachedCalls, acceptsSameAs, proposedCall, argumentsSchema }, draft) {
  const editable = proposedCall && Object.keys(argumentsSchema?.properties ?? {}).length > 0;
  const changes = editable ? draft.keep("changing", () => ({ open: false })) : undefined;
  const edited =
    proposedCall &&
    changes?.open &&
    schemaFields(draft, argumentsSchema, { name: "arguments", label: "Arguments", value: proposedCall.arguments });
  const mayRepeat = unreachedCalls.length > 0;
  /** @param {string} value @param {string} label */
  const choice = (value, label, look = "") => h(`button.button${look}`, { name: "decision", value }, label);
  const sameAs = (/** @type {Api.Call} */ { id }, /** @type {number} */ index) =>
    choice(id, unreachedCalls.length > 1 ? `Same as call ${index + 1}: take its result` : REPEAT_ANSWERS.SAME_ACTION);
  /** @param {FormData} data */
  function send(data) {
    const decision = data.get("decision");
    const sameAs = unreachedCalls.find(({ id }) => id === decision)?.id;
    const approve = decision !== "no";
    const changed = approve && edited ? edited.read(data) : undefined;
    return mutate("approvalDecide", { waitId, approve, sameAs, arguments: changed, note: textOf(data, "note") });
  }
  function toggle() {
    if (changes) changes.open = !changes.open;
    draft.save();
  }
  return {
    likeness: mayRepeat || edited ? undefined : ["approval"],
    fields: [
      edited && edited.view,
      input("note", { key: "note", "aria-label": "Note", placeholder: "Add a note (optional)" }),
    ],
    ownButton:
      changes &&
      h(
        "button.button",
        { type: "button", onclick: redrawing(toggle) },
        edited ? "Keep the proposed arguments" : "Change the arguments",
      ),
    // For a possible repeat, no answer is a safe default, so no button is highlighted.
    buttons:
      mayRepeat && proposedCall
        ? [
            choice("yes", REPEAT_ANSWERS.NEW_ACTION),
            acceptsSameAs && unreachedCalls.map(sameAs),
            choice("no", REPEAT_ANSWERS.REFUSE),
          ]
        : [
            choice("yes", edited ? "Approve with these arguments" : "Approve", ".primary"),
            h("button.button", { name: "decision", value: "no", formnovalidate: true }, "Decline"),
          ],
    send,
  };
}

/** What saying "it did not happen" sets off: in brief for the button, then in full. @param {Api.VerificationWait} wait */
function ifItDidNotHappen({ call, heldCall, task }) {
  if (call.isSend) return [": send it again", "the file is sent again at once."];
  if (heldCall) return [": run the held call", "the held call runs at once."];
  if (task?.finishedAt) return ["", "this task stays finished, but a retry or a related task can make the call again."];
  return [": let it run again", `${call.tool} can run again at once, with the same arguments.`];
}

/** @param {Api.VerificationWait} wait @param {Draft} draft @returns {Reply} */
function verify(wait, draft) {
  const { id: waitId, call, heldCall } = wait;
  const inDoubt = !call.lacksOnlyResult;
  const label = inDoubt ? "Its result, if it happened" : "Its result";
  const result = schemaFields(draft, call.resultSchema ?? {}, { name: "result", label });
  const [inBrief, inFull] = ifItDidNotHappen(wait);
  /** @param {FormData} data */
  function send(data) {
    const verdict = data.get("verdict");
    const known = verdict === "HAPPENED" && {
      result: result.read(data),
      heldCall: heldCall && { waitId, answer: data.get("heldCall") },
    };
    return mutate("callVerify", { callId: call.id, verdict, ...known, note: textOf(data, "note") });
  }
  return {
    likeness: heldCall ? undefined : ["verification", call.tool, call.resultSchema, inDoubt, inFull],
    fields: [
      h(".columns.wide", result.view, field("How you know", input("note"))),
      heldCall &&
        field(
          "If it happened, what is the held call?",
          select("heldCall", [["", "Choose…"], ...Object.entries(REPEAT_ANSWERS)], { required: true }),
        ),
      inDoubt && h("small", `Check before you answer. If you say that it did not happen, ${inFull}`),
    ],
    buttons: [
      h("button.button", { name: "verdict", value: "HAPPENED" }, inDoubt ? "It happened" : "Record the result"),
      inDoubt &&
        h(
          "button.button",
          { name: "verdict", value: "DID_NOT_HAPPEN", formnovalidate: true },
          `It did not happen${inBrief}`,
        ),
    ],
    send,
  };
}

/** @param {Api.Budget} budget @returns {Reply} */
const raise = (budget) => ({
  fields: limitFields(budget.limits),
  buttons: h("button.button.primary", "Raise the budget"),
  send: (data) => setLimits(budget, data),
});

/** @param {Api.SignalWait} wait @param {Draft} draft @returns {Reply} */
function signal({ task, signal: name, payloadSchema }, draft) {
  const { view, read } = schemaFields(draft, payloadSchema ?? {}, { name: "payload", label: "Payload" });
  return {
    fields: view,
    buttons: h("button.button", "Send the signal"),
    send: (data) =>
      sendOnce(
        draft,
        (idempotencyKey) => mutate("taskSignal", { id: task?.id, name, payload: read(data), idempotencyKey }),
        "signal",
      ),
  };
}

/** @param {{ id: string }} task @returns {Reply} */
export const confirmStop = ({ id }) => ({
  fields: field("How you know that its worker has stopped", input("note", { required: true })),
  buttons: h("button.button.primary", "Confirm the stop"),
  send: (data) => mutate("taskConfirmStop", { id, note: data.get("note") }),
});
