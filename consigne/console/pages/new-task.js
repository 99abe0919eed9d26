/** The form for a new task, or for the task that replaces another. */

import { query } from "../api/http.js";
import { Live } from "../api/live.js";
import { mutate } from "../api/mutations.js";
import { agentChoice, CATALOGUE } from "../parts/agent-choice.js";
import { limitFields, limitsValue } from "../parts/budget.js";
import { CONTRACT, contractFields, contractValue } from "../parts/contract.js";
import { filePicker, uploadFiles } from "../parts/file-picker.js";
import { labelsField } from "../parts/labels.js";
import { sendOnce, sharedEdit } from "../parts/sending.js";
import { taskLink, taskPath, tasksPath } from "../parts/task-list.js";
import { empty, folded, heading, loaded } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { draftOf } from "../ui/drafts.js";
import { checkbox, discardButton, field, form, input, linesOf, numberOf, textarea, textOf } from "../ui/form.js";
import { amendedSince, amendmentsOf } from "./task/origin.js";

/** @import { Query, Task } from "schema" */
/** @import { Draft } from "../ui/drafts.js" */

const REPLACED = `query Replaced($id: ID!) {
  ${CATALOGUE}
  task(id: $id) {
    id title revision priority agent { name } origin { request context input } ${CONTRACT}
    amendments { revision text author }
    actions { kind refusal { message } }
  }
}`;

/** @param {Task} old */
const amendmentChoices = ({ amendments }) =>
  amendments.length > 0 &&
  h(
    "fieldset.stacked",
    h("legend", "Amendments to add to the end of the request"),
    amendments.map(({ revision, text }) =>
      checkbox("amendments", h("bdi.prose", text), { value: revision, checked: true }),
    ),
  );

/** A title that was only the start of the old request would not fit the new one. @param {Task} old */
const ownTitle = ({ title, origin }) =>
  origin.request.trim().replace(/\s+/g, " ").startsWith(title.replace(/…$/, "")) ? null : title;

/** @param {Draft} draft @param {Live<Query>} catalogue @param {Query} data With the task to replace, if any. */
function taskForm(draft, catalogue, { agents, transports, task: old }) {
  const choice = agentChoice(draft, agents, old ? { name: old.agent.name, input: old.origin.input } : undefined);
  const edit = old && sharedEdit(draft, catalogue, () => amendmentsOf(catalogue.data?.task ?? old));

  /** @param {FormData} data @param {import("../ui/form.js").Sending} sending */
  async function submit(data, sending) {
    const plan = linesOf(data, "plan").map((title) => ({ title }));
    const kept = (old?.amendments ?? []).filter(({ revision }) => data.getAll("amendments").includes(String(revision)));
    const fields = {
      agent: data.get("agent"),
      request: [data.get("request"), ...kept.map(({ text }) => text)].join("\n\n"),
      title: textOf(data, "title"),
      context: textOf(data, "context"),
      input: choice.input(data),
      contract: contractValue(data, draft, old?.contract),
      limits: limitsValue(data),
      priority: numberOf(data, "priority") ?? 0,
      labels: linesOf(data, "labels"),
      plan: plan.length ? plan : null,
      files: await uploadFiles(draft, sending),
    };
    /** @param {string} idempotencyKey */
    function send(idempotencyKey) {
      const task = { ...fields, idempotencyKey };
      if (!edit) return mutate("taskCreate", { input: task }, "task { id }");
      return edit.send((expectedRevision) =>
        mutate("taskReplace", { id: old.id, input: { expectedRevision, task } }, "task { id }"),
      );
    }
    const { task } = await sendOnce(draft, send, "task", (id) => taskPath({ id }));
    if (task && !sending.signal.aborted) location.hash = taskPath(task);
  }

  const fields = [
    choice.agentField,
    field(
      "Request",
      textarea("request", {
        required: true,
        rows: 5,
        placeholder: "What should it do?",
        value: old?.origin.request,
        mounted: (/** @type {HTMLElement} */ element) => element.focus(),
      }),
    ),
    old && amendmentChoices(old),
    choice.inputFields,
    filePicker(draft),
    folded("Contract", contractFields(transports, old?.contract)),
    folded("Limits", limitFields(), old && h("small", "With none, it takes over the old task's limits and usage.")),
    labelsField(old ? "It also keeps the labels of the old task." : "Tasks and usage can be found by them."),
    folded(
      "Title, context and plan",
      h(
        ".columns",
        field("Title", input("title", { placeholder: "From the request", value: old && ownTitle(old) })),
        field(
          "Priority",
          input("priority", {
            type: "number",
            min: -(2 ** 31),
            max: 2 ** 31 - 1,
            placeholder: "0; higher runs first",
            value: old?.priority || null,
          }),
        ),
      ),
      field(
        "Context",
        textarea("context", { value: old?.origin.context }),
        "Kept beside the request. The agent gets both.",
      ),
      field("Plan", textarea("plan"), "One step per line. If the agent revises it, yours stays as an earlier version."),
    ),
    edit?.changes(amendedSince),
  ];
  const refusal = old?.actions.find(({ kind }) => kind === "REPLACE")?.refusal;

  return [
    old &&
      h(
        "p.quiet",
        "This stops ",
        taskLink(old),
        " for good. The new task starts once it has stopped, and can read its files.",
      ),
    refusal && h("p.problem", `It cannot be replaced now. ${refusal.message}`),
    form(
      submit,
      fields,
      [
        h("button.button.primary", old ? "Replace the task" : "Start task"),
        h("a.button", { href: old ? taskPath(old) : tasksPath() }, "Back"),
        discardButton(draft),
      ],
      { draft },
    ),
  ];
}

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function newTaskPage({ signal, id, shell }) {
  const title = id ? "Replace the task" : "New task";
  const draft = draftOf(id ? `replace ${id}` : "new task").reopen();
  const catalogue = new Live(signal, () => (id ? query(REPLACED, { id }) : query(`{ ${CATALOGUE} }`))).poll();
  /** @param {Query} data */
  function body(data) {
    if (id && !data.task)
      return empty("alert", "There is no such task", "It was deleted, or this token may not see it.");
    if (!shell.canCreate())
      return empty("alert", "This token cannot start tasks", "Sign in with another, or ask for one that can.");
    if (!data.agents.length && shell.isRequester())
      return empty("alert", "No agent is open to you", "An agent has to list you among its callers.");
    if (!data.agents.length)
      return empty("alert", "No agents yet", "Start a worker with your app, and its agents will be listed here.");
    return taskForm(draft, catalogue, data);
  }
  return {
    title: () => title,
    view: () =>
      h(
        ".narrow.stack",
        heading(title, null, h("a", { href: tasksPath() }, "Tasks")),
        loaded(shell.status, () => loaded(catalogue, body)),
      ),
  };
}
