/** The choice of an agent, with the fields of its own input. */

import { h } from "../ui/dom.js";
import { field, select } from "../ui/form.js";
import { plural } from "../ui/format.js";
import { schemaFields } from "./schema-fields.js";

/** @import { Agent } from "schema" */

export const CATALOGUE =
  "agents { name description inputSchema online viewerCanStart versions { version current online unfinishedTasks } } transports";

/** A sentence for each version, if the agent has any. @param {Agent} agent */
const versionsOf = ({ versions }) =>
  versions.some(({ version }) => version !== null) &&
  versions
    .map(({ version, current, online, unfinishedTasks }) => {
      const facts = [current && "for new tasks", !online && "offline", plural(unfinishedTasks, "unfinished task")];
      return `${version === null ? "No version" : `Version ${version}`}: ${facts.filter(Boolean).join(", ")}.`;
    })
    .join(" ");

/**
 * Call it at each drawing, and again to read the form.
 * @param {import("../ui/drafts.js").Draft} draft @param {Agent[]} agents At least one.
 * @param {{ name: string, input: unknown }} [earlier] What to start from.
 */
export function agentChoice(draft, agents, earlier) {
  const named = (/** @type {string | undefined} */ wanted) => agents.find(({ name }) => name === wanted);
  const likeliest = agents.find(({ online, viewerCanStart }) => online && viewerCanStart) ?? agents[0];
  const first = draft.keep("agent", () => earlier?.name ?? likeliest.name);
  const agent = named(draft.values.agent) ?? named(first) ?? agents[0];
  const value = agent.name === earlier?.name ? earlier.input : undefined;
  const options = agents.map(({ name, online, viewerCanStart }) => [
    name,
    !viewerCanStart ? `${name} (not open to you)` : online ? name : `${name} (offline)`,
  ]);
  const fields =
    agent.inputSchema &&
    schemaFields(draft, agent.inputSchema, { name: `input of ${agent.name}`, path: "input", label: "Input", value });
  return {
    agentField: field(
      "Agent",
      select("agent", options, { value: agent.name }),
      agent.online
        ? [agent.description, versionsOf(agent)].filter(Boolean).join(" ")
        : "No worker runs this agent now. Its tasks stay queued until one does.",
    ),
    inputFields: fields && h("div", { key: agent.name }, fields.view),
    input: (/** @type {FormData} */ data) => (fields ? fields.read(data) : value),
  };
}
