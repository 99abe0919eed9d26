/** Labels: shown as links, and as a form field. */

import { folded } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { field, textarea } from "../ui/form.js";

/** Each label leads to the tasks that have it. @param {{ labels: string[] }} labelled A task or a Goal. */
export const labelLinks = ({ labels }) =>
  labels.map((label) => [h("a.tag", { href: `#/tasks?${new URLSearchParams({ label })}` }, h("bdi", label)), " "]);

/** Read it with `linesOf(data, "labels")`. @param {string} hint What the labels are for. */
export const labelsField = (hint) =>
  folded("Labels", field("Labels", textarea("labels"), `One per line, such as customer:42. ${hint}`));
