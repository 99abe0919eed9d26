/** A task's calls, attempts and history. Only the one on show is loaded. */

import { query } from "../../api/http.js";
import { Live, liveList, PAGE } from "../../api/live.js";
import { facts, json, loaded, section, showMore } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { clock, elapsed, relative, words } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { redrawing } from "../../ui/screen.js";
import { badge } from "../../ui/status.js";
import { historyRow, loadHistory } from "./history.js";
import { recoveryControls } from "./recovery.js";

/** @import { Attempt, Call, Task } from "schema" */

const CALLS = `query Calls($id: ID!, $first: Int!, $after: String) {
  task(id: $id) { calls(first: $first, after: $after) { ${PAGE} nodes { id tool effect state tryNumber superseded copied startedAt endedAt } } }
}`;

const CALL = `query Call($id: ID!) { node(id: $id) { ... on Call { arguments proposedArguments prompt { role text tool } result error verification { verdict by note } } } }`;

const ATTEMPTS = `query Attempts($id: ID!, $first: Int!, $after: String) {
  task(id: $id) { attempts(first: $first, after: $after) { ${PAGE} nodes { id number state worker startedAt endedAt error } } }
}`;

/** @param {Call | null} call */
const callDetail = (call) =>
  call &&
  facts({
    Arguments: json(call.arguments),
    "Added to the prompt": call.prompt?.map(({ role, text, tool }) => [
      h("small", words(role), tool && ` · ${tool}`),
      json(text),
    ]),
    "The agent had proposed": json(call.proposedArguments),
    Result: json(call.result),
    Error: call.error,
    Verified: call.verification && [
      `${words(call.verification.verdict)}, says ${call.verification.by}`,
      call.verification.note && `: ${call.verification.note}`,
    ],
  });

/** @param {Attempt} attempt */
const attemptRow = ({ id, number, state, worker, startedAt, endedAt, error }) =>
  h(
    "li.record-line",
    { key: id },
    badge(state),
    h("p.grow", `Attempt ${number} `, h("small", `on ${worker}`, error && ` · ${error}`)),
    h("small.figure.wide-only", relative(startedAt)),
    h("small.figure", elapsed(startedAt, endedAt)),
  );

/** @param {AbortSignal} signal @param {string} id */
export function openRecord(signal, id) {
  /** Arguments and results can be large, so each call's are loaded when it is opened. @type {Map<string, Live<Call | null>>} */
  const opened = new Map();

  /** @param {Call} call @param {Task} task */
  function callRow(call, task) {
    const key = `${call.id} ${call.state}`;
    const load = async () => /** @type {Call | null} */ ((await query(CALL, { id: call.id })).node);
    const ontoggle = redrawing(() => opened.has(key) || opened.set(key, new Live(signal, load)));
    const detail = opened.get(key);
    const summary = h(
      "summary.record-line",
      badge(call.state),
      h(
        "p.grow",
        h("code", call.tool),
        call.tryNumber > 1 && ` try ${call.tryNumber}`,
        " ",
        h("span.tag.wide-only", words(call.effect)),
        call.superseded && h("span.tag", "Superseded"),
        call.copied && h("span.tag", "From the original"),
      ),
      h("small.figure.wide-only", clock(call.startedAt)),
      h("small.figure", (call.endedAt || call.state === "STARTED") && elapsed(call.startedAt, call.endedAt)),
      icon("chevron"),
    );
    const body = detail && [loaded(detail, callDetail), recoveryControls(task, call)];
    return h("li", { key }, h("details", { ontoggle }, summary, body));
  }

  /** @type {Record<string, [Parameters<typeof liveList<any>>[1], (node: any, task: Task) => import("../../ui/dom.js").Child]>} */
  const tabs = {
    Calls: [async (page) => (await query(CALLS, { id, ...page })).task?.calls, callRow],
    Attempts: [async (page) => (await query(ATTEMPTS, { id, ...page })).task?.attempts, attemptRow],
    History: [(page) => loadHistory(id, page), historyRow],
  };
  let shown = new AbortController();

  /** @param {string} name */
  function open(name) {
    shown.abort();
    shown = new AbortController();
    return { name, list: liveList(AbortSignal.any([signal, shown.signal]), tabs[name][0], { step: 25 }) };
  }
  let tab = open("Calls");

  const choices = () =>
    h(
      ".segments",
      {
        role: "radiogroup",
        "aria-label": "Part of the record",
        onchange: redrawing(({ target }) => (tab = open(target.value))),
      },
      Object.keys(tabs).map((value) =>
        h("label", h("input", { type: "radio", name: "record", value, checked: value === tab.name }), value),
      ),
    );
  /** @param {Task} task */
  const view = (task) =>
    section(
      "Record",
      choices(),
      loaded(tab.list, (page) =>
        page.totalCount
          ? [
              h(
                "ul.rows",
                page.nodes.map((node) => tabs[tab.name][1](node, task)),
              ),
              showMore(page, tab.list.more),
            ]
          : h("p.quiet", `No ${tab.name.toLowerCase()}.`),
      ),
    );
  return { view, refresh: () => tab.list.refresh() };
}
