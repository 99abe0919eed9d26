/** A conversation: its turns, and below them the message box. */

import { query } from "../../api/http.js";
import { Live } from "../../api/live.js";
import { CATALOGUE } from "../../parts/agent-choice.js";
import { MarkdownTexts } from "../../parts/markdown.js";
import { takesReply } from "../../parts/wait-card.js";
import { WaitList } from "../../parts/wait-list.js";
import { empty, heading, loaded } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { draftOf } from "../../ui/drafts.js";
import { actionButton } from "../../ui/form.js";
import { composer } from "./composer.js";
import { answerTexts, turnView } from "./turn.js";
import { Turns } from "./turns.js";

/** A reader who is this close to the end of the page stays there as it grows. */
const NEAR_THE_END_PX = 40;

/** @param {AbortSignal} signal @returns {(list: HTMLElement) => void} */
const followingTheEnd = (signal) => (list) => {
  const page = document.documentElement;
  let height = 0;
  const observer = new ResizeObserver(() => {
    if (scrollY + innerHeight >= height - NEAR_THE_END_PX) scrollTo(0, page.scrollHeight);
    height = page.scrollHeight;
  });
  observer.observe(list);
  signal.addEventListener("abort", () => observer.disconnect());
};

/** @param {import("../../main.js").Visit} visit @returns {import("../../main.js").Page} */
export function chatPage({ signal, search, shell }) {
  const id = search.get("id") ?? "";
  const owner = search.get("owner");
  const turns = new Turns(signal, { id, owner }, () => prepared.refresh());
  const markdown = new MarkdownTexts();
  /** @type {Map<string, WaitList>} */
  const replies = new Map();
  const catalogue = new Live(signal, () => query(`{ ${CATALOGUE} }`)).poll();
  /** Loads what the turns need before they can be drawn: their closed waits and their Markdown. @type {Live<boolean>} */
  const prepared = new Live(signal, async () => {
    await turns.open();
    const shown = turns.all;
    const waitLists = shown.map(({ id, waits }) => {
      if (!replies.has(id)) replies.set(id, new WaitList());
      return replies.get(id)?.update(waits.filter(takesReply));
    });
    await Promise.all([...waitLists, markdown.update(new Map(shown.flatMap(({ task }) => answerTexts(task))))]);
    return true;
  });

  /** @param {HTMLElement} box */
  function focus(box) {
    if (!document.activeElement?.closest("form, dialog")) box.focus({ preventScroll: true });
  }

  /** @param {import("schema").Query} data */
  function messageBox({ agents }) {
    if (owner !== null && owner !== shell.status.data?.viewer.subject)
      return h("p.quiet", "This conversation belongs to ", h("bdi", owner), ". Only they can send a message in it.");
    if (!shell.canCreate()) return h("p.quiet", "This token cannot send messages.");
    if (!agents.length)
      return empty("alert", "No agents yet", "Start a worker with your app, and its agents will be listed here.");
    const tasks = turns.all.map(({ task }) => task);
    return composer(draftOf(`chat ${id}`), id, tasks, agents, focus);
  }

  const body = () =>
    h(
      ".stack",
      { mounted: followingTheEnd(signal) },
      turns.earlier && actionButton("Show earlier messages", () => turns.showEarlier(), ".small"),
      h(
        "ol.turns",
        { "aria-label": "Messages" },
        turns.all.map((turn) => turnView(turn, replies.get(turn.id), markdown)),
      ),
      loaded(shell.status, () => loaded(catalogue, messageBox)),
    );
  const title = () => turns.title || "New chat";
  return {
    title,
    view: () =>
      h(
        ".narrow.stack",
        heading(h("bdi", title()), null, h("a", { href: "#/chats" }, "Chats")),
        loaded(prepared, body),
      ),
  };
}
