/** Every change that the console makes. */

import { Problem } from "../ui/problems.js";
import { query } from "./http.js";
import { refreshAll } from "./live.js";

/** Each mutation's arguments. */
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
  taskFork: { id: "ID!", fromCall: "ID!", idempotencyKey: "String" },
  taskUpgrade: { id: "ID!" },
  taskSignal: { id: "ID!", name: "String!", payload: "JSON", idempotencyKey: "String" },
  tasksApply: {
    filter: "TaskFilter!",
    action: "BulkAction!",
    dryRun: "Boolean!",
    rereadTool: "String",
    limit: "Int",
    after: "String",
    idempotencyKey: "String",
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

/**
 * Returns the payload, or throws the refusal as a `Problem`. Either way, what is on screen is loaded again.
 * @template {keyof typeof ARGUMENTS} Name
 * @param {Name} name
 * @param {Partial<Record<keyof (typeof ARGUMENTS)[Name], unknown>>} variables
 * @param {string} [selection] What to read from the payload.
 * @returns {Promise<import("schema").Mutation[Name]>}
 */
export async function mutate(name, variables, selection = "") {
  const entries = Object.entries(ARGUMENTS[name]);
  const declared = entries.map(([argument, type]) => `$${argument}: ${type}`);
  const passed = entries.map(([argument]) => `${argument}: $${argument}`);
  const document = `mutation (${declared}) { ${name}(${passed}) { ${selection} userErrors { code message field blockers } } }`;
  const data = /** @type {import("schema").Mutation} */ (/** @type {unknown} */ (await query(document, variables)));
  refreshAll();
  const [refusal] = data[name].userErrors;
  if (!refusal) return data[name];
  // A form names its fields from inside the arguments that only wrap them.
  const field = refusal.field?.join(".").replace(/^input\.(task\.)?/, "");
  throw new Problem(refusal.message, { ...refusal, field });
}
