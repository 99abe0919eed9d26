/** Everything that waits for a person, oldest first. Waits that take the same reply can be answered together. */

import { query } from "../api/http.js";
import { sameJson } from "../api/json.js";
import { liveList, PAGE } from "../api/live.js";
import { answerTogether, likenessOf } from "../parts/answer-together.js";
import { INBOX_KINDS, WAIT } from "../parts/wait-card.js";
import { WaitList } from "../parts/wait-list.js";
import { empty, heading, loaded, showMore } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { number } from "../ui/format.js";
import { redrawing } from "../ui/screen.js";

/** @import { ShownWait } from "../parts/wait-list.js" */

const INBOX = `query Inbox($kinds: [WaitKind!], $first: Int!, $after: String) {
  waits(kinds: $kinds, first: $first, after: $after) { ${PAGE} nodes { ...ShownWait } }
} ${WAIT}`;

export const INBOX_CHANGED = "subscription ($kinds: [WaitKind!]) { waitsChanged(kinds: $kinds) { id } }";

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function inboxPage({ signal }) {
  const kinds = INBOX_KINDS;
  const list = new WaitList();
  const waits = liveList(signal, async (page) => (await query(INBOX, { kinds, ...page })).waits, {
    step: 20,
    loaded: (nodes) => list.update(nodes),
  });
  // A budget's card shows what has been spent, which other tasks go on adding to without changing the wait.
  waits.follow(INBOX_CHANGED, { kinds }).poll({ onlyIf: () => list.open.some(({ wait }) => wait.kind === "BUDGET") });
  /** @type {Set<ShownWait>} */
  let selected = new Set();

  function body(/** @type {NonNullable<typeof waits.data>} */ page) {
    if (!list.shown.length)
      return empty(
        "inbox",
        "Nothing needs you",
        "Questions, approvals and anything else that waits for a person come here.",
      );
    const chosen = list.open.filter((shown) => selected.has(shown));
    const wanted = chosen[0] && likenessOf(chosen[0]);
    const alike = list.open.filter((shown) => (wanted ? sameJson(likenessOf(shown), wanted) : likenessOf(shown)));
    const closed = list.shown.filter((shown) => shown.closed);

    /** @param {ShownWait} shown */
    const selector = (shown) =>
      likenessOf(shown) &&
      h("input.selector", {
        type: "checkbox",
        "aria-label": `Select ${shown.wait.taskTitle}`,
        checked: chosen.includes(shown),
        disabled: !alike.includes(shown),
        onchange: redrawing(() => selected.delete(shown) || selected.add(shown)),
      });
    /** @param {string} label @param {() => unknown} act */
    const control = (label, act, look = "") =>
      h(`button.button${look}`, { key: label, onclick: redrawing(act) }, label);
    const selection = () =>
      h(
        ".selection.controls",
        { role: "group", "aria-label": "Selection" },
        h("strong.grow", `${number(chosen.length)} selected`),
        alike.length > chosen.length &&
          control(`Select all ${number(alike.length)} alike`, () => (selected = new Set(alike))),
        control("Clear", () => selected.clear()),
        control("Answer together…", () => answerTogether(chosen), ".primary"),
      );
    return [
      list.view((shown) => ({ named: true, selector: selector(shown) })),
      showMore(page, waits.more),
      closed.length > 0 &&
        h(
          ".controls",
          h("p.quiet.grow", !page.totalCount && "Nothing needs you now."),
          control("Dismiss the closed ones", () => list.dismiss(closed), ".small"),
        ),
      chosen.length > 0 && selection(),
    ];
  }

  return { title: () => "Inbox", view: () => h(".narrow.stack.inbox", heading("Inbox"), loaded(waits, body)) };
}
