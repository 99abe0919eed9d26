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
    transports.map((transport) => {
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

/** @param {FormData} data */
export function contractValue(data) {
  return {
    deliverable: textOf(data, "contract.deliverable"),
    constraints: linesOf(data, "contract.constraints"),
    sources: data.get("restricted") ? linesOf(data, "contract.sources") : null,
    approvals: data.getAll("approvals"),
    deliverTo: data.getAll("transports").flatMap((transport) => {
      const addresses = linesOf(data, `to:${transport}`);
      return (addresses.length ? addresses : [null]).map((to) => ({ transport, to }));
    }),
  };
}
