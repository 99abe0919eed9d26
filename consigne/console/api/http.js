/** Queries, mutations and uploads. Every failure is an Error whose message suits a person. */

import { parseJson } from "./json.js";
import { signOut, token } from "./session.js";

const PATIENCE_MS = 60_000;

export class Unreachable extends Error {}

/** @param {string} path @param {string} type @param {BodyInit} body */
async function post(path, type, body) {
  const sent = token();
  const headers = { authorization: `Bearer ${encodeURI(sent ?? "")}`, "content-type": type };
  const signal = body instanceof File ? null : AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(path, { method: "POST", headers, body, signal }).catch(() => {
    throw new Unreachable("The server cannot be reached.");
  });
  if (response.status === 401 && sent && sent === token()) signOut("That token is wrong, expired or revoked.");
  const isJson = response.headers.get("content-type")?.includes("json");
  const reply = isJson ? parseJson(await response.text()) : {};
  if (reply.errors?.length) throw new Error(reply.errors[0].message);
  if (!response.ok) throw new Error(`The server replied ${response.status} ${response.statusText}.`);
  return reply;
}

/** @param {string} document @param {object} [variables] @returns {Promise<import("schema").Query>} */
export const query = async (document, variables) =>
  (await post("graphql", "application/json", JSON.stringify({ query: document, variables }))).data;

/** @type {WeakMap<File, string>} */
const uploads = new WeakMap();

/**
 * Uploads each file once, so that a form sent again carries the same input.
 * @param {File[]} files @returns {Promise<import("schema").FileInput[]>}
 */
export const upload = (files) =>
  Promise.all(
    files.map(async (file) => {
      if (!uploads.has(file))
        uploads.set(file, (await post("files", file.type || "application/octet-stream", file)).uploadId);
      return { name: file.name, mediaType: file.type || null, uploadId: uploads.get(file) };
    }),
  );
