/** The message box. The person says whether a message starts a task, amends one or replaces one: nothing is guessed. */

import { mutate } from "../../api/mutations.js";
import { agentChoice } from "../../parts/agent-choice.js";
import { filePicker, uploadFiles } from "../../parts/file-picker.js";
import { sendOnce } from "../../parts/sending.js";
import { taskPath } from "../../parts/task-list.js";
import { h } from "../../ui/dom.js";
import { field, form, select, textarea } from "../../ui/form.js";
import { Problem } from "../../ui/problems.js";
import { allows } from "../task/actions.js";

/** @import { Agent, Task } from "schema" */
/** @import { Draft } from "../../ui/drafts.js" */

const HINTS = {
  NEW: "Earlier tasks go on as they are.",
  AMEND: "It refines that task. Work that still applies is kept.",
  REPLACE: "That task stops for good, with its amendments. This message starts afresh, under the same contract.",
};
const BUTTONS = { NEW: "Send", AMEND: "Send the amendment", REPLACE: "Replace the task" };

/**
 * A choice that is no longer possible stays chosen, so that an amendment never turns into a new task by itself.
 * @param {Task[]} tasks @param {string} chosen
 */
function choices(tasks, chosen) {
  const options = [["NEW", "Start a new task"]];
  for (const task of tasks.toReversed()) {
    for (const [kind, verb] of /** @type {const} */ ([
      ["AMEND", "Amend"],
      ["REPLACE", "Replace"],
    ])) {
      const value = `${kind} ${task.id}`;
      if (allows(task, kind) || value === chosen) options.push([value, `${verb} “${task.title}”`]);
    }
  }
  return options.some(([value]) => value === chosen) ? options : [...options, [chosen, "A task that is not shown"]];
}

/** @param {string} chosen The value of one of the choices. @param {Task[]} tasks */
function intentOf(chosen, tasks) {
  const [kind, targetId] = /** @type {[keyof typeof HINTS, string | undefined]} */ (chosen.split(" "));
  return { kind, target: tasks.find(({ id }) => id === targetId) };
}

/** @param {string} message */
const problemWithChoice = (message) => new Problem(message, { field: "intent" });

/**
 * @param {Draft} draft @param {string} conversationId @param {Task[]} tasks Those shown, oldest first.
 * @param {Agent[]} agents @param {(box: HTMLElement) => void} appeared Called with each new message box.
 */
export function composer(draft, conversationId, tasks, agents, appeared) {
  const chosen = draft.values.intent ?? "NEW";
  const { kind, target } = intentOf(chosen, tasks);
  const latest = tasks.at(-1);
  const choice = agentChoice(draft.reopen(), agents, latest && { name: latest.agent.name, input: latest.origin.input });
  const refusal = target?.actions.find((action) => action.kind === kind)?.refusal?.message;

  /** @param {FormData} data @param {import("../../ui/form.js").Sending} sending */
  async function submit(data, sending) {
    const { kind, target } = intentOf(String(data.get("intent")), tasks);
    const [text, agent] = [data.get("text"), data.get("agent")];
    const input = kind === "AMEND" ? undefined : choice.input(data);
    const files = await uploadFiles(draft, sending);

    /** @param {string} idempotencyKey */
    function send(idempotencyKey) {
      if (kind === "NEW")
        return mutate("messageSend", { input: { conversationId, agent, text, files, input, idempotencyKey } });
      if (!target) throw problemWithChoice("That task is not shown any more. Choose again.");
      // After a lost reply, the task may be at the revision that this very message made. A repeat must name the old one.
      const revisions = draft.keep("revisions", () => /** @type {Record<string, number>} */ ({}));
      const sent = { expectedRevision: (revisions[target.id] ??= target.revision) };
      draft.save();
      const contract = { ...target.contract, deliverable: null };
      const task = { agent, request: text, files, input, contract, priority: target.priority, idempotencyKey };
      const successor = { ...task, context: target.origin.context, conversation: { id: conversationId, messages: [] } };
      const reply =
        kind === "AMEND"
          ? mutate("taskAmend", { id: target.id, input: { ...sent, text, files, idempotencyKey } })
          : mutate("taskReplace", { id: target.id, input: { ...sent, task: successor } });
      return reply.catch((error) => {
        if (!(error instanceof Problem)) throw error;
        delete revisions[target.id];
        draft.save();
        if (error.code !== "DEFINITION_CONFLICT") throw error;
        throw problemWithChoice(
          "Yours was not sent, because someone has just amended that task. Read it above, then send again.",
        );
      });
    }
    await sendOnce(draft, send, kind === "AMEND" ? "amendment" : "task", (id) => taskPath({ id }));
  }

  const fields = [
    field(
      "Message",
      textarea("text", { rows: 1, "data-line": true, required: !draft.files.length, mounted: appeared }),
      "Enter sends it, and Shift+Enter starts a new line.",
    ),
    h(
      ".columns.wide",
      field(
        "This message will",
        select("intent", choices(tasks, chosen), { value: chosen }),
        refusal ? `That is no longer possible. ${refusal}` : HINTS[kind],
      ),
      kind !== "AMEND" && choice.agentField,
    ),
    kind !== "AMEND" && choice.inputFields,
    filePicker(draft),
  ];
  return h(".composer", form(submit, fields, h("button.button.primary", BUTTONS[kind]), { draft }));
}
