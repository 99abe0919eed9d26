/** Everything that waits for a person, oldest first. */

import { query } from "../api/http.js";
import { liveList, PAGE } from "../api/live.js";
import { INBOX_KINDS, WAIT, waitCard } from "../parts/wait-card.js";
import { empty, heading, loaded, showMore } from "../ui/blocks.js";
import { h } from "../ui/dom.js";

const INBOX = `query Inbox($kinds: [WaitKind!], $first: Int!, $after: String) {
  waits(kinds: $kinds, first: $first, after: $after) { ${PAGE} nodes { ...OpenWait } }
} ${WAIT}`;

export const INBOX_CHANGED = "subscription ($kinds: [WaitKind!]) { waitsChanged(kinds: $kinds) { id } }";

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function inboxPage({ signal }) {
  const kinds = INBOX_KINDS;
  const waits = liveList(signal, async (page) => (await query(INBOX, { kinds, ...page })).waits, 20);
  waits.follow(INBOX_CHANGED, { kinds });
  return {
    title: () => "Inbox",
    view: () =>
      h(
        ".narrow.stack.inbox",
        heading("Inbox"),
        loaded(waits, (page) =>
          page.totalCount
            ? [page.nodes.map((wait) => waitCard(wait, true)), showMore(page, waits.more)]
            : empty(
                "inbox",
                "Nothing needs you",
                "Questions, approvals and anything else that waits for a person come here.",
              ),
        ),
      ),
  };
}
