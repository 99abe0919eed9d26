/** Queries, mutations and uploads. Every failure is an Error whose message suits a person. */

import { parseJson } from "./json.js";
import { session, signOut, token } from "./session.js";

const TIMEOUT_MS = 60_000;

export class Unreachable extends Error {
  message = "The server cannot be reached.";
}

/** @param {string | null} secret */
export const bearer = (secret) => (secret ? `Bearer ${encodeURI(secret)}` : "");

/**
 * Parses a reply, or throws its error. It signs the person out if the server refused their token or their cookie.
 * @param {string | null} sent The request's token. @param {number} status @param {string | null} type @param {string} text
 */
function replyOf(sent, status, type, text) {
  if (status === 401 && sent && sent === token()) signOut("That token is wrong, expired or revoked.");
  if (status === 401 && !token() && session.byCookie)
    signOut("Your session has ended. Sign in to the application again.");
  const reply = type?.includes("json") ? parseJson(text) : {};
  if (reply.errors?.length) throw new Error(reply.errors[0].message);
  if (status >= 300) throw new Error(`The server replied with status ${status}.`);
  return reply;
}

/** @param {string | null} secret @param {object} request @param {string} [path] */
async function post(secret, request, path = "graphql") {
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: { authorization: bearer(secret), "content-type": "application/json" },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return { status: response.status, type: response.headers.get("content-type"), text: await response.text() };
  } catch {
    throw new Unreachable();
  }
}

/** @param {string} document @param {object} [variables] @returns {Promise<import("schema").Query>} */
export async function query(document, variables) {
  const sent = token();
  const { status, type, text } = await post(sent, { query: document, variables });
  return replyOf(sent, status, type, text).data;
}

/** Has the server parse each Markdown text into a tree of elements. @param {string[]} texts */
export async function parseMarkdown(texts) {
  const sent = token();
  const wellFormed = texts.map((text) => text.toWellFormed());
  const { status, type, text } = await post(sent, wellFormed, "console/markdown");
  return replyOf(sent, status, type, text);
}

/** Tries a token without signing in with it. Null tries the browser's cookies. @param {string | null} secret */
export const accepts = async (secret) => (await post(secret, { query: "{ viewer { role } }" })).status === 200;

/**
 * Returns the upload's id. It uses XMLHttpRequest because `fetch` reports no progress.
 * @param {File} file @param {AbortSignal} signal @param {(sentBytes: number) => void} progress @returns {Promise<string>}
 */
export async function upload(file, signal, progress) {
  signal.throwIfAborted();
  const sent = token();
  const request = new XMLHttpRequest();
  request.open("POST", "files");
  request.setRequestHeader("authorization", bearer(sent));
  request.setRequestHeader("content-type", file.type || "application/octet-stream");
  request.upload.onprogress = ({ loaded }) => progress(loaded);
  signal.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(file);
  });
  signal.throwIfAborted();
  if (!request.status) throw new Unreachable();
  return replyOf(sent, request.status, request.getResponseHeader("content-type"), request.responseText).uploadId;
}
