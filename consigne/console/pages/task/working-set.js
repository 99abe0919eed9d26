/** The files of a task and its descendants, with their deliveries. */

import { query } from "../../api/http.js";
import { liveList, PAGE } from "../../api/live.js";
import { mutate } from "../../api/mutations.js";
import { fileLink } from "../../parts/files.js";
import { taskLink } from "../../parts/task-list.js";
import { loaded, section, showMore } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { actionButton } from "../../ui/form.js";
import { destination, words } from "../../ui/format.js";
import { badge } from "../../ui/status.js";

/** @import { Destination, Task, WorkingSetFile } from "schema" */

const FILES = `query Files($id: ID!, $first: Int!, $after: String) {
  task(id: $id) {
    workingSet(first: $first, after: $after) {
      ${PAGE}
      nodes {
        id name version role size url task { id title } derivedFrom { name }
        deliveries { id state receipt error destination { transport to } }
      }
    }
  }
}`;

/** @param {WorkingSetFile} file @param {Task} task @param {boolean} canWrite */
function row(file, task, canWrite) {
  const sent = file.deliveries
    .filter(({ state }) => state !== "FAILED")
    .map((delivery) => destination(delivery.destination));
  const unsent = canWrite ? (task.root ?? task).contract.deliverTo.filter((to) => !sent.includes(destination(to))) : [];
  const send = (/** @type {Destination} */ to) =>
    actionButton(
      `Send by ${destination(to)}`,
      () => mutate("fileDeliver", { fileId: file.id, destination: to }),
      ".small",
    );
  return h(
    "li",
    { key: file.id },
    h(
      ".controls",
      fileLink(file),
      h(
        "small.grow",
        words(file.role),
        file.version > 1 && ` · version ${file.version}`,
        file.task.id !== task.id && [" · by ", taskLink(file.task)],
        file.derivedFrom.length > 0 && ` · from ${file.derivedFrom.map(({ name }) => name).join(", ")}`,
      ),
      unsent.map(send),
    ),
    file.deliveries.map(({ id, state, destination: to, error, receipt }) =>
      h("p.delivery", { key: id }, badge(state), destination(to), h("small", error ?? receipt)),
    ),
  );
}

/** @param {AbortSignal} signal @param {string} id */
export function openWorkingSet(signal, id) {
  const files = liveList(signal, async (page) => (await query(FILES, { id, ...page })).task?.workingSet, { step: 20 });
  /** @param {Task} task @param {boolean} canWrite */
  const view = (task, canWrite) =>
    (files.error || files.data?.nodes[0]) &&
    section(
      "Files",
      null,
      loaded(files, (page) => [
        h(
          "ul.rows.padded",
          page.nodes.map((file) => row(file, task, canWrite)),
        ),
        showMore(page, files.more),
      ]),
    );
  return { view, refresh: () => files.refresh() };
}
