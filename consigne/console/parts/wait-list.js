/**
 * The waits that a page has shown. Each keeps its place: a new one goes at the end, and one that closes stays, with
 * who decided what, until the person dismisses it or leaves the page.
 */

import { query } from "../api/http.js";
import { draftOf } from "../ui/drafts.js";
import { Problem } from "../ui/problems.js";
import { redrawing } from "../ui/screen.js";
import { WAIT, waitCard } from "./wait-card.js";
import { waitReply } from "./wait-replies.js";

/** @import { Wait } from "schema" */
/** @import { AnyWait } from "./wait-detail.js" */

const WAITS_PER_QUERY = 10;

/** The refusals which say that the wait has closed, or that its task has been deleted. @type {unknown[]} */
const TOO_LATE = ["WAIT_CLOSED", "NOT_FOUND"];

/** A wait can close and then open again under the same id. @param {Wait} wait */
const keyOf = ({ id, since }) => `${id} ${since}`;

export class ShownWait {
  /** The wait as it closed. @type {AnyWait | "deleted" | "reopened" | null} */
  closed = null;
  /** What became of the reply from this page. @type {"unconfirmed" | "accepted" | "late" | null} */
  sent = null;
  /** Whether the wait was still open after the reply from this page had been accepted. */
  outlastedReply = false;

  /** @param {Wait} wait @param {unknown} [refusedAnswer] */
  constructor(wait, refusedAnswer) {
    /** The wait as it last was while open. */
    this.wait = /** @type {AnyWait} */ (wait);
    this.key = keyOf(wait);
    this.refusedAnswer = refusedAnswer;
  }

  get draft() {
    return draftOf(`wait ${this.key}`);
  }

  /** A draft other than the card's is that of a reply to several waits, whose form starts blank. */
  reply(draft = this.draft) {
    const initialAnswer = draft === this.draft ? this.refusedAnswer : undefined;
    return this.wait.viewerCanResolve ? waitReply(this.wait, draft, initialAnswer) : undefined;
  }

  /** @param {FormData} data */
  async send(data, draft = this.draft) {
    this.sent = "unconfirmed";
    try {
      await this.reply(draft)?.send(data);
      this.sent = "accepted";
    } catch (error) {
      if (error instanceof Problem) this.sent = TOO_LATE.includes(error.code) ? "late" : null;
      throw error;
    }
  }

  /** @param {Wait | null} latest */
  update(latest) {
    const wait = /** @type {AnyWait | null} */ (latest);
    if (!wait) this.closed = "deleted";
    else if (keyOf(wait) !== this.key) this.closed = "reopened";
    else if (wait.state === "OPEN") this.wait = wait;
    else this.closed = wait;
  }
}

/** @param {ShownWait[]} batch */
async function reload(batch) {
  const declared = batch.map((_, index) => `$w${index}: ID!`);
  const fields = batch.map((_, index) => `w${index}: node(id: $w${index}) { ...ShownWait }`);
  const ids = Object.fromEntries(batch.map(({ wait }, index) => [`w${index}`, wait.id]));
  const found = /** @type {any} */ (await query(`query Waits(${declared}) { ${fields} } ${WAIT}`, ids));
  return () => batch.forEach((shown, index) => shown.update(found[`w${index}`]));
}

export class WaitList {
  /** @type {ShownWait[]} */
  shown = [];

  get open() {
    return this.shown.filter(({ closed }) => !closed);
  }

  /** Call it within the page's load. It finds out what became of the waits that are no longer listed. @param {Wait[]} listed */
  async update(listed) {
    const byKey = new Map(listed.map((wait) => [keyOf(wait), wait]));
    const missing = this.open.filter(({ key }) => !byKey.has(key));
    const updates = [];
    while (missing.length) updates.push(await reload(missing.splice(0, WAITS_PER_QUERY)));
    updates.forEach((apply) => apply());
    // A wait that closed is listed as open again if the database was restored from a backup. It gets a new card.
    this.dismiss(this.shown.filter(({ key, closed }) => closed && byKey.get(key)?.state === "OPEN"));
    for (const shown of this.shown) {
      const wait = byKey.get(shown.key);
      if (wait && !shown.closed) shown.update(wait);
      byKey.delete(shown.key);
    }
    for (const wait of byKey.values()) this.shown.push(new ShownWait(wait, this.#answerBefore(wait)));
  }

  /** The answer that the agent refused, so that the person corrects it instead of typing it all again. @param {Wait} listed */
  #answerBefore(listed) {
    const wait = /** @type {AnyWait} */ (listed);
    if (wait.__typename !== "QuestionWait" || !wait.complaint) return undefined;
    const answered = this.shown.map(({ closed }) => /** @type {import("schema").QuestionWait | null} */ (closed));
    return answered.findLast((each) => each?.question === wait.question && each.task?.id === wait.task?.id)?.answer;
  }

  /** @param {ShownWait[]} closed */
  dismiss(closed) {
    closed.forEach(({ draft }) => draft.clear());
    this.shown = this.shown.filter((shown) => !closed.includes(shown));
  }

  /** @param {(shown: ShownWait) => Parameters<typeof waitCard>[1]} optionsOf */
  view(optionsOf) {
    return this.shown.map((shown) =>
      waitCard(shown, { ...optionsOf(shown), dismiss: redrawing(() => this.dismiss([shown])) }),
    );
  }
}
