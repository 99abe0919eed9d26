/** The viewer's conversations, the latest first. */

import { query } from "../api/http.js";
import { liveList, PAGE } from "../api/live.js";
import { chatPath, TASKS_CHANGED } from "../parts/task-list.js";
import { empty, heading, loaded, showMore } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { plural, relative } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { keepPlace, rowsShownBefore } from "../ui/place.js";
import { badge } from "../ui/status.js";

/** @import { Conversation } from "schema" */

const CONVERSATIONS = `query Conversations($first: Int!, $after: String) {
  conversations(first: $first, after: $after) {
    ${PAGE}
    nodes { id title lastMessageAt turns(last: 1) { totalCount nodes { task { title state agent { name } } } } }
  }
}`;

/** @param {Conversation} conversation */
function row({ id, title, lastMessageAt, turns }) {
  const latest = turns.nodes[0]?.task;
  return h(
    "li",
    { key: id },
    h(
      "a.row",
      { href: chatPath(id) },
      latest && badge(latest.state),
      h(".subject", h("strong", h("bdi", title)), turns.totalCount > 1 && h("span.quiet", latest?.title)),
      h("span.tag", latest?.agent.name),
      h("span.quiet.figure.wide-only", plural(turns.totalCount, "turn")),
      h("span.quiet.figure", relative(lastMessageAt)),
    ),
  );
}

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function chatsPage({ signal, shell }) {
  const list = liveList(signal, async (page) => (await query(CONVERSATIONS, page)).conversations, {
    first: rowsShownBefore(),
  }).follow(TASKS_CHANGED);
  keepPlace(signal, () => list.data?.nodes);
  const href = chatPath(crypto.getRandomValues(new Uint32Array(2)).join("-"));
  const start = () => shell.canCreate() && h("a.button.primary", { href }, icon("plus"), "New chat");
  return {
    title: () => "Chats",
    view: () => [
      heading("Chats", start()),
      loaded(list, (page) =>
        page.nodes.length
          ? [h("ul.rows", page.nodes.map(row)), showMore(page, list.more)]
          : empty("chat", "No chats yet", "Each message starts a task, and its agent is told the earlier ones."),
      ),
    ],
  };
}
