/** Sends a draft so that the person can go on after a lost reply, or after someone else changed the same thing. */

import { newKey } from "../api/idempotency.js";
import { h } from "../ui/dom.js";
import { Problem } from "../ui/problems.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Draft } from "../ui/drafts.js" */

/**
 * Sends under the draft's idempotency key, so that sending again after a lost reply does not act twice. If the draft
 * was edited in between, the person is shown what the first send made, and their next send is a new one.
 * @template T
 * @param {Draft} draft @param {(idempotencyKey: string) => Promise<T>} send
 * @param {string} noun What a send makes, such as "task". @param {(id: string) => string} [pathOf] The address of one.
 */
export async function sendOnce(draft, send, noun, pathOf) {
  const sent = draft.keep("idempotency", () => ({ key: newKey() }));
  draft.save();
  try {
    return await send(sent.key);
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== "IDEMPOTENCY_CONFLICT") throw error;
    sent.key = newKey();
    draft.save();
    throw new Problem(
      `Your earlier try did arrive, without your later edits. Sending this now would make a second ${noun}.`,
      { link: pathOf && { href: pathOf(error.blockers[0]), text: `Open the ${noun} that was made` } },
    );
  }
}

/**
 * Guards an edit of something that others can change too. A send names the version that the person has seen. If the
 * server has a newer one, the form shows what changed, and the next send goes ahead from there.
 * @template {{ version: number }} T
 * @param {Draft} draft @param {import("../api/live.js").Live<unknown>} live Where `latest` reads from.
 * @param {() => T} latest What is being edited, as plain data.
 */
export function sharedEdit(draft, live, latest) {
  const versions = () => draft.keep("versions", () => ({ first: latest(), seen: latest() }));
  return {
    /** What is being edited, as the person last saw it. */
    seen: () => versions().seen,

    /** @param {(before: T, after: T) => Child} describe */
    changes(describe) {
      const { first, seen } = versions();
      const title = h("h3", "Changed while you were editing");
      return (
        first.version !== seen.version && h(".other-change.stack", { role: "status" }, title, describe(first, seen))
      );
    },

    /** @template R @param {(expectedVersion: number) => Promise<R>} send */
    async send(send) {
      const known = versions();
      try {
        return await send(known.seen.version);
      } catch (error) {
        if (!(error instanceof Problem) || error.code !== "DEFINITION_CONFLICT") throw error;
        await live.refresh();
        if (latest().version === known.seen.version) throw error;
        known.seen = latest();
        draft.save();
        throw new Problem(
          "Yours was not sent, because someone else got there first. Read their change, then send again.",
        );
      }
    },
  };
}
