/** A task's own events, newest first, each as a sentence that says who did what. */

import { query } from "../../api/http.js";
import { amountsText, AMOUNTS } from "../../parts/budget.js";
import { closingSentence, DECISION } from "../../parts/wait-detail.js";
import { h } from "../../ui/dom.js";
import { clock, destination, words } from "../../ui/format.js";

/** @import * as Api from "schema" */
/** @import { AnyWait } from "../../parts/wait-detail.js" */
/**
 * @typedef {Api.ProgressMessage | Api.OutputChunk | Api.StateChanged | Api.WaitOpened | Api.WaitClosed | Api.CallRecorded
 *   | Api.TaskDelegated | Api.TaskAmended | Api.PlanChanged | Api.FileAdded | Api.DeliveryChanged | Api.UsageRecorded} Event
 */

const HISTORY = `query History($id: ID!, $first: Int!, $after: String) {
  task(id: $id) {
    events(last: $first, before: $after, descendants: false) {
      totalCount
      pageInfo { hasNextPage: hasPreviousPage, endCursor: startCursor }
      nodes {
        __typename cursor at
        ... on ProgressMessage { text }
        ... on StateChanged { state by note }
        ... on WaitOpened { wait { reason } }
        ... on WaitClosed { wait { __typename reason state closedBy closedAt ${DECISION} } }
        ... on CallRecorded { callState call { tool tryNumber } }
        ... on TaskDelegated { delegation { contribution delegate { name } } }
        ... on TaskAmended { amendment { author text } }
        ... on PlanChanged { note plan { version author } }
        ... on FileAdded { file { name } }
        ... on DeliveryChanged { deliveryState delivery { file { name } destination { transport to } } }
        ... on UsageRecorded { usage ${AMOUNTS} }
      }
    }
  }
}`;

/** Pages backwards, in the shape of a connection that pages forwards. @param {string} id @param {object} page */
export async function loadHistory(id, page) {
  const events = (await query(HISTORY, { id, ...page })).task?.events;
  events?.nodes.reverse();
  return events;
}

/** The wait is as it is now, and may have opened again since the event. @param {Api.WaitClosed} event */
function waitClosed({ wait, at }) {
  const closing = wait.closedAt === at ? closingSentence(/** @type {AnyWait} */ (wait)) : "The wait closed.";
  return `${closing} (${wait.reason})`;
}

/** @type {Record<Api.CallState, string>} */
const CALL_STATE_WORDS = {
  STARTED: "started",
  SUCCEEDED: "succeeded",
  REJECTED: "did not happen",
  UNKNOWN: "may or may not have happened",
};

/** @param {Api.CallRecorded} event */
function callRecorded({ call, callState }) {
  const name = call.tryNumber > 1 ? `${call.tool} (try ${call.tryNumber})` : call.tool;
  return callState ? `${name} ${CALL_STATE_WORDS[callState]}` : `Recorded a call to ${name}`;
}

/** @param {Event} event */
function sentence(event) {
  switch (event.__typename) {
    case "ProgressMessage":
      return `Said: ${event.text}`;
    case "OutputChunk":
      return "Streamed text";
    case "StateChanged":
      return event.note ?? words(event.state);
    case "WaitOpened":
      return `Began to wait: ${event.wait.reason}`;
    case "WaitClosed":
      return waitClosed(event);
    case "CallRecorded":
      return callRecorded(event);
    case "TaskDelegated":
      return `Delegated to ${event.delegation.delegate.name}: ${event.delegation.contribution}`;
    case "TaskAmended":
      return `Amended by ${event.amendment.author}: ${event.amendment.text}`;
    case "PlanChanged":
      return event.note ?? `Version ${event.plan.version} of the plan, by ${event.plan.author}`;
    case "FileAdded":
      return `Added ${event.file.name}`;
    case "DeliveryChanged":
      return `The delivery of ${event.delivery.file.name} by ${destination(event.delivery.destination)}: ${words(event.deliveryState ?? "changed")}`;
    case "UsageRecorded":
      return `Used ${amountsText(event.usage) || "nothing"}`;
  }
}

/** @param {Event} event */
export const historyRow = (event) =>
  h(
    "li.record-line",
    { key: event.cursor },
    h("small", clock(event.at)),
    h("p.grow", sentence(event)),
    "by" in event && event.by && h("small", `by ${event.by}`),
  );
