/** A contract: shown, and as form fields. */

import { facts } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { checkbox, field, fieldBox, input, linesOf, select, textarea, textOf } from "../ui/form.js";
import { destination, words } from "../ui/format.js";

/** @import { Contract } from "schema" */

export const CONTRACT = "contract { deliverable sources constraints approvals deliverTo { transport to } }";

const APPROVALS = { PLAN: "The plan", EFFECTS: "Each effect", DELIVERY: "Each delivery", OUTCOME: "The outcome" };

/** @param {Contract} contract */
export const contractEntries = (contract) => ({
  Deliverable: contract.deliverable,
  Sources: contract.sources ? contract.sources.join(", ") || "None" : "Any",
  Constraints: contract.constraints.map((constraint) => h("p", constraint)),
  Approvals: contract.approvals.map(words).join(", ") || "None",
  "Deliver to": contract.deliverTo.map((to) => h("p", destination(to))),
});

/** @param {Contract} contract */
export const contractFacts = (contract) => facts(contractEntries(contract));

/** @param {string[]} transports @param {Contract} [contract] */
export const contractFields = (transports, contract) => [
  field(
    "Deliverable",
    input("contract.deliverable", { value: contract?.deliverable, placeholder: "What should come out of it" }),
  ),
  field("Constraints", textarea("contract.constraints", { value: contract?.constraints.join("\n") }), "One per line."),
  h(
    ".columns.conditional",
    field(
      "Sources",
      select(
        "restricted",
        [
          ["", "Any source"],
          ["listed", "Only those listed"],
        ],
        { value: contract?.sources ? "listed" : "" },
      ),
    ),
    field(
      "Allowed sources",
      textarea("contract.sources", { value: contract?.sources?.join("\n"), rows: 1, placeholder: "One per line" }),
    ),
  ),
  h(
    "fieldset",
    h("legend", "A person approves"),
    Object.entries(APPROVALS).map(([value, label]) =>
      checkbox("approvals", label, { value, checked: contract?.approvals.some((kind) => kind === value) }),
    ),
  ),
  fieldBox(
    { "data-path": "contract.deliverTo" },
    // The contract may name a transport that is no longer listed. Without its box, saving would drop that delivery.
    [...new Set([...transports, ...(contract?.deliverTo ?? []).map((to) => to.transport)])].map((transport) => {
      const chosen = contract?.deliverTo.filter((to) => to.transport === transport);
      return h(
        ".columns.conditional",
        { key: transport },
        checkbox("transports", `Deliver by ${transport}`, { value: transport, checked: Boolean(chosen?.length) }),
        textarea(`to:${transport}`, {
          rows: 1,
          "aria-label": `Addresses for ${transport}`,
          placeholder: "Addresses, if any",
          value: chosen?.map(({ to }) => to).join("\n"),
        }),
      );
    }),
  ),
];

/**
 * A field that the person has not edited keeps its exact value, which its text may not give back. For example, one
 * constraint of two lines would be read as two constraints.
 * @param {FormData} data @param {import("../ui/drafts.js").Draft} draft @param {Contract} [initial] What the fields started with.
 */
export function contractValue(data, draft, initial) {
  const unedited = (/** @type {string} */ name) => (draft.isEdited(name) ? undefined : initial);
  const sources = unedited("contract.sources")?.sources ?? linesOf(data, "contract.sources");
  return {
    deliverable: unedited("contract.deliverable")?.deliverable ?? textOf(data, "contract.deliverable"),
    constraints: unedited("contract.constraints")?.constraints ?? linesOf(data, "contract.constraints"),
    sources: data.get("restricted") ? sources : null,
    approvals: data.getAll("approvals"),
    deliverTo: data.getAll("transports").flatMap((name) => {
      const transport = String(name);
      const kept = unedited(`to:${transport}`)?.deliverTo.filter((to) => to.transport === transport);
      if (kept?.length) return kept.map(({ to }) => ({ transport, to }));
      const addresses = linesOf(data, `to:${transport}`);
      return (addresses.length ? addresses : [null]).map((to) => ({ transport, to }));
    }),
  };
}
