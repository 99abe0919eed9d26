/** Links that download files. */

import { query } from "../api/http.js";
import { h } from "../ui/dom.js";
import { bytes } from "../ui/format.js";
import { icon } from "../ui/icons.js";

/** @import { WorkingSetFile } from "schema" */

export const FILE = "{ id name size url }";

/** A signed link is short-lived and the page may have been open for days, so a click asks for a new one. @param {WorkingSetFile} file */
async function download(file) {
  const fresh = await query("query ($id: ID!) { node(id: $id) { ... on WorkingSetFile { url } } }", {
    id: file.id,
  }).then(
    ({ node }) => /** @type {WorkingSetFile | null} */ (node),
    () => null,
  );
  Object.assign(document.createElement("a"), { href: (fresh ?? file).url, download: file.name }).click();
}

/** @param {WorkingSetFile} file */
export function fileLink(file) {
  const onclick = (/** @type {Event} */ event) => {
    event.preventDefault();
    download(file);
  };
  return h(
    "a.file",
    { key: file.id, href: file.url, onclick },
    icon("file"),
    h("bdi", file.name),
    h("small", bytes(file.size)),
  );
}

/** @param {WorkingSetFile[]} files */
export const fileLinks = (files) => files.length > 0 && h(".chips", files.map(fileLink));
