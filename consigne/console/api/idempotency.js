/** Idempotency keys, which let a change be sent again after a lost reply without being made twice. */

import { draftOf } from "../ui/drafts.js";
import { showNotice } from "../ui/notice.js";

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Gives each request a key, and keeps it until a reply comes, through a reload too. Until then, the same request
 * gets the same key, whichever button it comes from.
 * @template {{ userErrors: unknown[] }} Payload
 * @param {string} mutation @param {object} variables @param {(idempotencyKey: string) => Promise<Payload>} send
 */
export async function sendUnderKey(mutation, variables, send) {
  const draft = draftOf("requests without a reply");
  const keys = draft.keep("keys", () => /** @type {Record<string, string>} */ ({}));
  const request = JSON.stringify([mutation, variables]);
  const isRepeat = request in keys;
  keys[request] ??= newKey();
  draft.save();
  const payload = await send(keys[request]);
  delete keys[request];
  draft.save();
  // The person may have meant the second click as a second action, such as another cycle of a Goal.
  if (isRepeat && !payload.userErrors.length)
    showNotice("Your earlier try got no reply, so this one was sent as the same request. It has been done once.");
  return payload;
}
