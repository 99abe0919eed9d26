/** The dialog that gives one reply to several waits. */

import { sameJson } from "../api/json.js";
import { refreshAll } from "../api/live.js";
import { prose } from "../ui/blocks.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { draftOf } from "../ui/drafts.js";
import { number, plural } from "../ui/format.js";
import { Problem } from "../ui/problems.js";
import { decision } from "./wait-card.js";
import { waitDetail, waitLead } from "./wait-detail.js";
import { waitReply } from "./wait-replies.js";

/** @import { ShownWait } from "./wait-list.js" */

/** The wait's `Reply.likeness`, or undefined if it must be answered alone. @param {ShownWait} shown */
export const likenessOf = (shown) => shown.reply()?.likeness;

/** @param {ShownWait} shown @param {import("../ui/dom.js").Child} body */
const row = ({ key, wait }, body) =>
  h("li.stack", { key }, h("strong", h("bdi", wait.taskTitle)), prose(waitLead(wait)), body);

/**
 * Lists the waits for which the reply was not used. Their cards say so too, but may be far off the screen.
 * @param {ShownWait[]} missed @param {number} total
 */
const reportMissed = (missed, total) =>
  openDialog({
    title: `Your reply was used for ${number(total - missed.length)} of ${plural(total, "wait")}`,
    intro: "It was not used for these.",
    fields: () =>
      h(
        "ul.rows.padded",
        missed.map((shown) =>
          row(shown, shown.closed ? decision(shown) : h("p", "It has changed since you selected it. See its card.")),
        ),
      ),
  });

/** Shows all that the reply will decide, and sends it to one wait after another. @param {ShownWait[]} chosen */
export function answerTogether(chosen) {
  const { wait: first } = chosen[0];
  const likeness = likenessOf(chosen[0]);
  const draft = draftOf(`together ${JSON.stringify(likeness)}`);

  /** @param {FormData} data @param {import("../ui/form.js").Sending} sending */
  async function submit(data, { signal, progress }) {
    for (const [index, shown] of chosen.entries()) {
      if (signal.aborted) throw new Problem(`Stopped after ${number(index)} of ${number(chosen.length)}.`);
      progress(`Sending ${number(index + 1)} of ${number(chosen.length)}`, index / chosen.length);
      const changed = shown.closed === "reopened" || !sameJson(likenessOf(shown), likeness);
      if (changed || shown.sent === "accepted" || shown.sent === "late") continue;
      await shown.send(data, draft).catch((error) => shown.sent === "late" || Promise.reject(error));
    }
    await refreshAll();
    const missed = chosen.filter(({ sent }) => sent !== "accepted");
    if (missed.length) reportMissed(missed, chosen.length);
  }

  openDialog({
    title: `Answer ${plural(chosen.length, "wait")} together`,
    intro: "Each of these gets the same reply.",
    draft,
    fields: () => [
      h(
        "ul.rows.padded",
        chosen.map((shown) => row(shown, [waitDetail(shown.wait), shown.closed && decision(shown)])),
      ),
      waitReply(first, draft)?.fields,
    ],
    confirm: () => waitReply(first, draft)?.buttons,
    submit,
  });
}
