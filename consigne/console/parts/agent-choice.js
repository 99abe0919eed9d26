/** The choice of an agent, with the fields of its own input. */

import { field, select } from "../ui/form.js";
import { redrawing } from "../ui/screen.js";
import { schemaFields, schemaValue } from "./schema-fields.js";

/** @import { Agent } from "schema" */

export const CATALOGUE = "agents { name description inputSchema online } transports";

/** @param {Agent[]} agents At least one. @param {{ name: string, input: unknown }} [earlier] What to start from. */
export function agentChoice(agents, earlier) {
  let agent = agents.find(({ name }) => name === earlier?.name) ?? agents.find(({ online }) => online) ?? agents[0];
  const onchange = redrawing(({ target }) => (agent = agents[target.selectedIndex]));
  const kept = () => (agent.name === earlier?.name ? earlier.input : undefined);
  const options = agents.map(({ name, online }) => [name, online ? name : `${name} (offline)`]);
  return {
    agentField: () =>
      field(
        "Agent",
        select("agent", options, { value: agent.name, onchange }),
        agent.online ? agent.description : "No worker runs this agent now. Its tasks stay queued until one does.",
      ),
    inputFields: () => agent.inputSchema && schemaFields("Input", agent.inputSchema, { value: kept(), required: true }),
    input: (/** @type {FormData} */ data) =>
      agent.inputSchema ? schemaValue(data, "Input", agent.inputSchema) : kept(),
  };
}
