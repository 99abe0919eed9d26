/** Every change that the console makes. */

import { Problem } from "../ui/problems.js";
import { query, Unreachable } from "./http.js";
import { sendUnderKey } from "./idempotency.js";
import { refreshAll } from "./live.js";

/** Each mutation's arguments, apart from `idempotencyKey`. */
const ARGUMENTS = {
  taskCreate: { input: "TaskCreateInput!" },
  messageSend: { input: "MessageSendInput!" },
  taskAmend: { id: "ID!", input: "TaskAmendInput!" },
  taskReplace: { id: "ID!", input: "TaskReplaceInput!" },
  taskConfirmStop: { id: "ID!", note: "String!" },
  taskPause: { id: "ID!" },
  taskResume: { id: "ID!" },
  taskCancel: { id: "ID!", reason: "String" },
  taskRetry: { id: "ID!", fromCall: "ID", rereadTool: "String" },
  taskFork: { id: "ID!", fromCall: "ID!" },
  taskUpgrade: { id: "ID!" },
  taskSignal: { id: "ID!", name: "String!", payload: "JSON" },
  tasksApply: {
    filter: "TaskFilter!",
    action: "BulkAction!",
    dryRun: "Boolean!",
    rereadTool: "String",
    limit: "Int",
    after: "String",
  },
  taskDelete: { id: "ID!" },
  planEdit: { taskId: "ID!", expectedVersion: "Int!", steps: "[PlanStepInput!]!", reason: "String" },
  questionAnswer: { waitId: "ID!", answer: "JSON!" },
  approvalDecide: { waitId: "ID!", approve: "Boolean!", note: "String", sameAs: "ID", arguments: "JSON" },
  callVerify: { callId: "ID!", verdict: "Verdict!", result: "JSON", note: "String", heldCall: "HeldCallInput" },
  followUpAccept: { id: "ID!" },
  fileDeliver: { fileId: "ID!", destination: "DestinationInput" },
  budgetSet: { id: "ID!", limits: "LimitsInput!" },
  goalCreate: { input: "GoalCreateInput!" },
  goalUpdate: { id: "ID!", input: "GoalUpdateInput!" },
  goalRun: { id: "ID!" },
  goalPause: { id: "ID!" },
  goalResume: { id: "ID!" },
  goalClose: { id: "ID!" },
};

/** These take their idempotency key inside `input`, where `sendOnce` puts it. */
const KEY_IN_INPUT = ["taskCreate", "messageSend", "taskAmend", "taskReplace", "goalCreate"];

/**
 * These set a state, so repeating one is harmless and they take no key. With one, a Pause whose reply was lost would
 * swallow the next Pause, even if the task had been resumed in between.
 */
const SETS_A_STATE = ["taskPause", "taskResume", "goalPause", "goalResume", "budgetSet"];

const NO_REPLY = "The server cannot be reached, so this may not have arrived. Sending it again will not do it twice.";

/** @param {keyof typeof ARGUMENTS} name @param {string} selection */
function documentOf(name, selection) {
  const entries = Object.entries(ARGUMENTS[name]);
  if (!KEY_IN_INPUT.includes(name)) entries.push(["idempotencyKey", "String"]);
  const declared = entries.map(([argument, type]) => `$${argument}: ${type}`);
  const passed = entries.map(([argument]) => `${argument}: $${argument}`);
  return `mutation (${declared}) { ${name}(${passed}) { ${selection} userErrors { code message field blockers } } }`;
}

/**
 * Returns the payload, or throws the refusal as a `Problem`. Either way, what is on screen is loaded again.
 * Sending it again after a lost reply acts once: if it needs an idempotency key and the caller gives none, it gets one.
 * @template {keyof typeof ARGUMENTS} Name
 * @param {Name} name
 * @param {Partial<Record<keyof (typeof ARGUMENTS)[Name] | "idempotencyKey", unknown>>} variables
 * @param {string} [selection] What to read from the payload.
 * @returns {Promise<import("schema").Mutation[Name]>}
 */
export async function mutate(name, variables, selection = "") {
  /** @param {string} [idempotencyKey] */
  async function send(idempotencyKey) {
    const data = await query(documentOf(name, selection), { idempotencyKey, ...variables }).catch((error) => {
      throw error instanceof Unreachable ? Object.assign(error, { message: NO_REPLY }) : error;
    });
    return /** @type {import("schema").Mutation} */ (/** @type {unknown} */ (data))[name];
  }
  const needsKey = !SETS_A_STATE.includes(name) && !KEY_IN_INPUT.includes(name) && !("idempotencyKey" in variables);
  const payload = await (needsKey ? sendUnderKey(name, variables, send) : send());
  refreshAll();
  const [refusal] = payload.userErrors;
  if (!refusal) return payload;
  // A form's controls are named without the wrapping arguments: `input.task.limits.cost` is the control `limits.cost`.
  const field = refusal.field?.join(".").replace(/^input\.(task\.)?/, "");
  throw new Problem(refusal.message, { ...refusal, field });
}
