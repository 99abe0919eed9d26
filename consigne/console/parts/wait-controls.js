/** For each kind of wait: what a person needs to see to decide, and the form that ends it. */

import { mutate, newIdempotencyKey } from "../api/mutations.js";
import { facts, json, prose } from "../ui/blocks.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, form, input, textOf } from "../ui/form.js";
import { destination } from "../ui/format.js";
import { amountsText, limitFields, setLimits } from "./budget.js";
import { fileLinks } from "./files.js";
import { schemaFields, schemaValue } from "./schema-fields.js";
import { taskLink } from "./task-list.js";

/** @import * as Api from "schema" */
/** @typedef {Api.QuestionWait | Api.ApprovalWait | Api.VerificationWait | Api.BudgetWait | Api.SignalWait | Api.ColleagueWait | Api.PredecessorWait} Known */

/** @param {Api.ProposedCall | Api.Call} call */
const callView = (call) => h(".proposal", h("code", call.tool), json(call.arguments));

/** @param {Api.Wait} open */
export function waitDetail(open) {
  const wait = /** @type {Known} */ (open);
  switch (wait.__typename) {
    case "ApprovalWait":
      return [
        wait.proposedCall && callView(wait.proposedCall),
        wait.plan &&
          h(
            "ol.numbered",
            wait.plan.steps.map((step) => h("li", step.title)),
          ),
        wait.outcome && [prose(wait.outcome.summary), json(wait.outcome.data), fileLinks(wait.outcome.files)],
        wait.delivery && facts({ File: fileLinks([wait.delivery.file]), To: destination(wait.delivery.destination) }),
        wait.unreachedCalls.length > 0 && [
          h("h3", "Already done, and not reached by this run"),
          wait.unreachedCalls.map(callView),
        ],
      ];
    case "VerificationWait":
      return [callView(wait.call), facts({ "The probe found": wait.finding })];
    case "BudgetWait": {
      const budget = wait.task?.budget;
      return facts({ Needs: amountsText(wait.needed), Used: budget && amountsText(budget.recorded) });
    }
    case "ColleagueWait":
      return h("p", taskLink(wait.delegation.child));
    case "PredecessorWait":
      return facts({ Predecessor: taskLink(wait.predecessor) });
  }
}

/** @param {Api.Wait} open */
export function waitControl(open) {
  const wait = /** @type {Known} */ (open);
  switch (wait.__typename) {
    case "QuestionWait":
      return answer(wait);
    case "ApprovalWait":
      return decide(wait);
    case "VerificationWait":
      return verify(wait.call);
    case "BudgetWait": {
      const budget = wait.task?.budget;
      return (
        budget &&
        form(
          (data) => setLimits(budget, data),
          limitFields(budget.limits),
          h("button.button.primary", "Raise the budget"),
        )
      );
    }
    case "SignalWait":
      return h(".controls", h("button.button", { onclick: () => sendSignal(wait) }, "Send the signal…"));
    case "PredecessorWait":
      return confirmStop(wait.predecessor);
  }
}

/** @param {Api.QuestionWait} wait */
function answer({ id: waitId, choices, answerSchema }) {
  const send = (/** @type {unknown} */ answer) => mutate("questionAnswer", { waitId, answer });
  if (choices) {
    const buttons = choices.map((choice, value) => h("button.button.choice", { name: "choice", value }, choice));
    return form((data) => send(choices[Number(data.get("choice"))]), null, buttons);
  }
  const schema = answerSchema ?? { type: "string" };
  return form(
    (data) => send(schemaValue(data, "Your answer", schema) ?? ""),
    schemaFields("Your answer", schema, { required: true }),
    h("button.button.primary", "Answer"),
  );
}

/** @param {Api.ApprovalWait} wait */
const decide = (wait) =>
  form(
    (data) =>
      mutate("approvalDecide", {
        waitId: wait.id,
        approve: data.get("decision") === "yes",
        note: textOf(data, "note"),
      }),
    input("note", { "aria-label": "Note", placeholder: "Add a note (optional)" }),
    [
      h("button.button.primary", { name: "decision", value: "yes" }, "Approve"),
      h("button.button", { name: "decision", value: "no" }, "Decline"),
    ],
  );

/** @param {Api.Call} call */
export function verify({ id: callId, resultSchema }) {
  const label = "Its result, if it happened";
  const schema = resultSchema?.type === "null" ? null : (resultSchema ?? {});
  /** @param {FormData} data */
  const submit = (data) => {
    const verdict = data.get("verdict");
    const result = verdict === "HAPPENED" && schema ? schemaValue(data, label, schema) : undefined;
    return mutate("callVerify", { callId, verdict, result, note: textOf(data, "note") });
  };
  return form(submit, h(".columns", schema && schemaFields(label, schema), field("How you know", input("note"))), [
    h("button.button", { name: "verdict", value: "HAPPENED" }, "It happened"),
    h("button.button", { name: "verdict", value: "DID_NOT_HAPPEN" }, "It did not happen"),
  ]);
}

/** @param {{ id: string }} task */
export const confirmStop = ({ id }) =>
  form(
    (data) => mutate("taskConfirmStop", { id, note: data.get("note") }),
    field("How you know that its worker has stopped", input("note", { required: true })),
    h("button.button.primary", "Confirm the stop"),
  );

/** @param {Api.SignalWait} wait */
function sendSignal({ task, signal: name }) {
  const idempotencyKey = newIdempotencyKey();
  openDialog({
    title: `Send “${name}”`,
    fields: () => schemaFields("Payload", {}),
    confirm: "Send",
    submit: async (data) =>
      mutate("taskSignal", { id: task?.id, name, payload: schemaValue(data, "Payload", {}), idempotencyKey }),
  });
}
