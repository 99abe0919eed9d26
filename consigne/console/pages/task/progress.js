/** Streamed text and progress messages. Both stay scrolled to their end unless the reader scrolls up. */

import { loaded, prose, section } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { actionButton } from "../../ui/form.js";
import { clock } from "../../ui/format.js";
import { taskLink } from "../../parts/task-list.js";

/** @param {string} label @param {import("../../ui/dom.js").Child[]} body */
const tail = (label, ...body) =>
  h(".scrolled-to-end", { tabindex: 0, role: "group", "aria-label": label }, h("div", body));

/** @param {import("./feed.js").Feed} feed @param {import("schema").Task} task */
export function progressSections(feed, task) {
  const author = (/** @type {import("schema").Task} */ from) => from.id !== task.id && h("span.author", taskLink(from));
  const outputs = feed.outputs.map((output) =>
    h(
      ".output",
      { key: output.id, "data-writing": !output.done && task.state === "RUNNING" },
      author(output.task),
      prose(output.text),
    ),
  );
  const messages = feed.messages.map((message) =>
    h("li", { key: message.cursor }, clock(message.at), h("p", author(message.task), h("bdi.message", message.text))),
  );
  const log = () =>
    messages.length
      ? tail(
          "Messages",
          feed.hasEarlier && actionButton("Show earlier messages", () => feed.showEarlier(), ".small"),
          h("ol.log", messages),
        )
      : h("p.quiet", task.finishedAt ? "It sent no messages." : "No messages yet.");
  return [
    outputs.length > 0 && section("Output", null, tail("Streamed text", outputs)),
    section("Progress", null, loaded(feed.snapshot, log)),
  ];
}
