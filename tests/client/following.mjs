// Uses the TypeScript client from Node against a real server. test_quiet_subscriptions.py bundles and runs it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import WebSocket from "ws";
import { answerOf, Client } from "../../clients/typescript/src/index.ts";
import { ConsigneChatTransport } from "../../clients/typescript/src/ai-sdk.ts";

const [url, adminToken] = process.argv.slice(2);
const admin = new Client({ url, token: adminToken });
const minted = [];

async function mint() {
  const { tokenCreate } = await admin.query(
    'mutation { tokenCreate(input: { subject: "ada", role: MEMBER }) { id token } }',
  );
  minted.push(tokenCreate);
  return tokenCreate.token;
}

/** Resolves once the live value's state satisfies the condition. */
function until(live, condition) {
  return new Promise((resolve, reject) => {
    const stop = live.subscribe((state) => {
      if (state.error) reject(state.error);
      else if (condition(state)) queueMicrotask(() => (stop(), resolve(state)));
    });
  });
}

/** The address of a server that has just stopped. */
async function closedAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `http://127.0.0.1:${port}`;
}

/** `chat` shares the client's socket, and has to go on being followed. */
async function slipsEndOnlyTheirOwnCall(client, chat) {
  const tokenless = new Client({ url, token: async () => undefined, webSocketImpl: WebSocket });
  await assert.rejects(
    until(tokenless.watchInbox(), () => false),
    /token has to be one line/,
  );

  const misdirected = new Client({ url: `${url}/nowhere`, token: adminToken, retryFor: 0, webSocketImpl: WebSocket });
  const run = misdirected.runTask({ agent: "quoter", request: "Go", idempotencyKey: "mine" });
  await assert.rejects(run, { message: /is not Consigne's API: it answered HTTP 404/ });
  await assert.rejects(
    until(misdirected.watchInbox(), () => false),
    /is not Consigne's API/,
  );

  const away = new Client({ url: await closedAddress(), token: adminToken, retryFor: 0, webSocketImpl: WebSocket });
  const lost = away.runTask({ agent: "quoter", request: "Go", idempotencyKey: "mine" });
  await assert.rejects(lost, { code: "UNAVAILABLE", idempotencyKey: "mine" });

  assert.equal((await client.runTask({ agent: "quoter", request: "x".repeat(40_000) })).state, "COMPLETED");
  const oversized = client.subscribe("subscription { waitsChanged { id } }", { padding: "x".repeat(20_000_000) });
  await assert.rejects(oversized.next(), { code: "TOO_LARGE" });

  const reported = new Promise((resolve) => process.once("uncaughtException", resolve));
  const stop = chat.subscribe(({ data }) => data.turns.length === 2 && (stop(), assert.fail("A bug in a listener")));
  await client.sendMessage({ conversationId: "chat", agent: "quoter", text: "Again" });
  assert.equal((await reported).message, "A bug in a listener");
  await until(chat, ({ data }) => data.turns[1].task.finishedAt);
}

async function main() {
  const client = new Client({ url, token: mint, webSocketImpl: WebSocket });
  const chat = client.watchConversation("chat");
  chat.subscribe(() => {});
  await until(chat, ({ data }) => data);

  // A chat in which nothing happens outlasts any number of tokens, and says each time that it is connected again.
  for (let count = 1; count <= 5; count++) {
    await admin.query("mutation ($id: ID!) { tokenRevoke(id: $id) { userErrors { code } } }", { id: minted.at(-1).id });
    await until(chat, ({ connected }) => connected && minted.length > count);
  }

  // The agent streams "A false start", and its call is then tried again.
  const message = { id: "first", role: "user", parts: [{ type: "text", text: "Draft it" }] };
  const transport = new ConsigneChatTransport({ client, agent: "drafter" });
  const stream = await transport.sendMessages({ chatId: "chat", messages: [message], trigger: "submit-message" });
  const [turn] = (await until(chat, ({ data }) => data.turns[0]?.waits.length)).data.turns;
  const task = client.watchTask(turn.id);
  const shown = new Set();
  task.subscribe(({ data }) => data && shown.add(answerOf(data)));
  chat.subscribe(({ data }) => shown.add(answerOf(data.turns[0].task)));
  await until(task, ({ data }) => data);
  await client.answerQuestion(turn.waits[0].id, "Ready");

  let text = "";
  for await (const chunk of stream) text = chunk.type === "reset-step" ? "" : text + (chunk.delta ?? "");
  await until(task, ({ data }) => data.finishedAt);
  await until(chat, ({ data }) => data.turns[0].task.finishedAt);

  const whole = "The final text\n\nDrafted";
  assert.equal(text, "The final textDrafted");
  assert.deepEqual([answerOf(task.get().data), answerOf(chat.get().data.turns[0].task)], [whole, whole]);
  for (const each of shown) assert.ok(each === "A false start" || whole.startsWith(each), each);

  await slipsEndOnlyTheirOwnCall(client, chat);
  console.log("Passed");
  process.exit();
}

main();
