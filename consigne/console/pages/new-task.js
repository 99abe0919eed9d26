/** The form for a new task, or for the task that replaces another. */

import { query, upload } from "../api/http.js";
import { Live } from "../api/live.js";
import { mutate, newIdempotencyKey } from "../api/mutations.js";
import { agentChoice, CATALOGUE } from "../parts/agent-choice.js";
import { limitFields, limitsValue } from "../parts/budget.js";
import { CONTRACT, contractFields, contractValue } from "../parts/contract.js";
import { filePicker } from "../parts/files.js";
import { taskLink, taskPath } from "../parts/task-list.js";
import { empty, folded, heading, loaded } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { field, form, input, linesOf, numberOf, textarea, textOf } from "../ui/form.js";

const REPLACED = `query Replaced($id: ID!) {
  ${CATALOGUE}
  task(id: $id) { id title revision agent { name } origin { request context input } ${CONTRACT} }
}`;

/** @param {import("schema").Query} catalogue With the task to replace, if any. */
function taskForm({ agents, transports, task: old }) {
  const choice = agentChoice(agents, old ? { name: old.agent.name, input: old.origin.input } : undefined);
  const picker = filePicker();
  const idempotencyKey = newIdempotencyKey();

  /** @param {FormData} data */
  async function submit(data) {
    const plan = linesOf(data, "plan").map((title) => ({ title }));
    const input = {
      agent: data.get("agent"),
      request: data.get("request"),
      title: textOf(data, "title"),
      context: textOf(data, "context"),
      input: choice.input(data),
      contract: contractValue(data),
      limits: limitsValue(data),
      priority: numberOf(data, "priority") ?? 0,
      plan: plan.length ? plan : null,
      files: await upload(picker.files),
      idempotencyKey,
    };
    const { task } = await (old
      ? mutate("taskReplace", { id: old.id, input: { expectedRevision: old.revision, task: input } }, "task { id }")
      : mutate("taskCreate", { input }, "task { id }"));
    if (task) location.hash = taskPath(task);
  }

  const fields = () => [
    choice.agentField(),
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
    choice.inputFields(),
    picker.view(),
    folded("Contract", contractFields(transports, old?.contract)),
    folded("Limits", limitFields(), old && h("small", "With none, it takes over the old task's limits and usage.")),
    folded(
      "Title, context and plan",
      h(
        ".columns",
        field("Title", input("title", { placeholder: "From the request" })),
        field("Priority", input("priority", { type: "number", placeholder: "0; higher runs first" })),
      ),
      field(
        "Context",
        textarea("context", { value: old?.origin.context }),
        "Kept beside the request. The agent gets both.",
      ),
      field("Plan", textarea("plan"), "One step per line."),
    ),
  ];

  return () => [
    old &&
      h(
        "p.quiet",
        "This stops ",
        taskLink(old),
        " for good. The new task starts once it has stopped, and can read its files.",
      ),
    form(submit, fields(), [
      h("button.button.primary", old ? "Replace the task" : "Start task"),
      h("a.button", { href: old ? taskPath(old) : "#/" }, "Back"),
    ]),
  ];
}

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function newTaskPage({ signal, id }) {
  const title = id ? "Replace the task" : "New task";
  const catalogue = new Live(signal, () => (id ? query(REPLACED, { id }) : query(`{ ${CATALOGUE} }`)));
  /** Made once: it holds the chosen files, and the revision that the user saw. @type {ReturnType<typeof taskForm>} */
  let view;
  /** @param {import("schema").Query} data */
  function body(data) {
    if (id && !data.task)
      return empty("alert", "There is no such task", "It was deleted, or this token may not see it.");
    if (!data.agents.length)
      return empty("alert", "No agents yet", "Start a worker with your app, and its agents will be listed here.");
    return (view ??= taskForm(data))();
  }
  return {
    title: () => title,
    view: () => h(".narrow.stack", heading(title, null, h("a", { href: "#/" }, "Tasks")), loaded(catalogue, body)),
  };
}
