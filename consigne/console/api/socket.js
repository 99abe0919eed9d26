/** Subscriptions over one graphql-transport-ws socket, which reconnects by itself. */

import { dismissOutageNotice } from "../ui/notice.js";
import { clearUnreachable } from "../ui/problems.js";
import { redraw } from "../ui/screen.js";
import { bearer, query } from "./http.js";
import { parseJson } from "./json.js";
import { token } from "./session.js";

/**
 * @typedef {object} Subscription
 * @property {string} query
 * @property {() => object} [variables] Asked again at each reconnection, so that a reader resumes from its cursor.
 * @property {(data: import("schema").Subscription) => void} next
 * @property {() => void} [ended] Called after a completion or an error. After an error, the subscription starts again.
 * @property {() => void} [complete] Called after a completion.
 * @property {() => void} [refused] Called, instead of starting again, if the server refuses the variables.
 */

const PING_MS = 15_000;
const RETRY_MS = 3000;

/** @type {Map<string, Subscription>} */
const subscriptions = new Map();
/** Sends on the socket, once the server has accepted it. @type {((message: object) => void) | null} */
let send = null;
let lastId = 0;

export const connection = { lost: false };

/** @param {AbortSignal} signal Ends the subscription. @param {Subscription} subscription */
export function subscribe(signal, subscription) {
  if (signal.aborted) return;
  const id = String(++lastId);
  subscriptions.set(id, subscription);
  start(id);
  signal.addEventListener("abort", () => subscriptions.delete(id) && send?.({ type: "complete", id }));
}

/** @param {string} id */
function start(id) {
  const found = subscriptions.get(id);
  if (found) send?.({ type: "subscribe", id, payload: { query: found.query, variables: found.variables?.() } });
}

/** Keeps a socket open until the signal aborts. @param {AbortSignal} signal @param {number} [failures] */
export function connect(signal, failures = 0) {
  if (signal.aborted) return;
  const socket = new WebSocket(new URL("graphql", location.href).href.replace("http", "ws"), "graphql-transport-ws");
  const write = (/** @type {object} */ message) => socket.send(JSON.stringify(message));
  let heardSincePing = true;
  const watchdog = setInterval(() => {
    if (!heardSincePing) return drop();
    heardSincePing = false;
    send?.({ type: "ping" });
  }, PING_MS);

  // Does not wait for the close event, which a dead network can delay for minutes.
  function drop() {
    clearInterval(watchdog);
    signal.removeEventListener("abort", drop);
    removeEventListener("offline", drop);
    socket.onmessage = socket.onclose = send = null;
    socket.close();
    connection.lost = !signal.aborted;
    redraw();
    setTimeout(connect, Math.min(250 * 2 ** failures, RETRY_MS) * (0.5 + Math.random()), signal, failures + 1);
  }

  signal.addEventListener("abort", drop);
  addEventListener("offline", drop);
  socket.onopen = () => write({ type: "connection_init", payload: { authorization: bearer(token()) } });
  socket.onclose = ({ code }) => {
    drop();
    if (code >= 4000) query("{ viewer { role } }").catch(() => {}); // Signs out if the token was the cause.
  };
  socket.onmessage = ({ data }) => {
    const message = parseJson(data);
    heardSincePing = true;
    if (message.type === "connection_ack") {
      [send, failures, connection.lost] = [write, 0, false];
      clearUnreachable();
      dismissOutageNotice();
      for (const id of subscriptions.keys()) start(id);
    } else if (message.type === "ping") write({ type: "pong" });
    else receive(message);
    redraw();
  };
}

/** @param {{ type: string, id: string, payload?: any }} message */
function receive({ type, id, payload }) {
  const subscription = subscriptions.get(id);
  if (!subscription) return;
  if (type === "next" && !payload.errors) return subscription.next(payload.data);
  subscriptions.delete(id);
  subscription.ended?.();
  if (type === "complete") return subscription.complete?.();
  if (type === "next") send?.({ type: "complete", id });
  const [error] = type === "next" ? payload.errors : payload;
  if (subscription.refused && error.extensions?.code === "INVALID_INPUT") return subscription.refused();
  const sender = send;
  subscriptions.set(id, subscription);
  setTimeout(() => send === sender && start(id), RETRY_MS); // A new socket would have started it already.
}
