/** A conversation's turns, kept current by one subscription that resumes from its cursor. */

import { query } from "../../api/http.js";
import { subscribe } from "../../api/socket.js";
import { CONTRACT } from "../../parts/contract.js";
import { FILE } from "../../parts/files.js";
import { appendChunk } from "../../parts/streamed-text.js";
import { WAIT } from "../../parts/wait-card.js";

/** @import { Conversation, ConversationUpdate, OutputChunk, Turn } from "schema" */

const FRAGMENTS = `fragment ShownTurn on Turn {
  id position text sentAt files ${FILE}
  waits { ...ShownWait }
  task {
    id title state revision priority finishedAt nextResumeAt stopReason ${CONTRACT}
    workerOnline agent { name online }
    origin { context input }
    amendments { revision text author appliedAt files ${FILE} }
    lastAttempt { number state startedAt error }
    pause { requestedBy effectiveAt }
    outputs(last: 20) { id run text done }
    progress(last: 1, descendants: true) { text fraction }
    outcome { summary data files ${FILE} }
    failure { message }
    actions { kind allowed refusal { message } }
  }
} ${WAIT}`;

const PAGE = "nodes { ...ShownTurn } pageInfo { hasPreviousPage startCursor }";

const CONVERSATION = `query Conversation($id: String!, $owner: String, $before: String) {
  conversation(id: $id, owner: $owner) { title cursor turns(before: $before) { ${PAGE} } }
} ${FRAGMENTS}`;

const UPDATES = `subscription Updates($id: String!, $owner: String, $after: String) {
  conversationChanged(id: $id, owner: $owner, after: $after) {
    cursor reset turnId
    conversation { title turns { ${PAGE} } }
    turn { ...ShownTurn }
    chunks { outputId run text done }
    progress { text fraction }
  }
} ${FRAGMENTS}`;

export class Turns {
  title = "";
  /** The cursor for loading earlier turns, or null if there are none. @type {string | null} */
  earlier = null;
  /** @type {Map<string, Turn>} */
  #byId = new Map();
  /** @type {string | undefined} */
  #cursor;
  #opened = false;

  /**
   * @param {AbortSignal} signal @param {{ id: string, owner: string | null }} address
   * @param {() => void} changed Called after each update.
   */
  constructor(signal, address, changed) {
    this.signal = signal;
    this.address = address;
    this.changed = changed;
  }

  /** Oldest first. */
  get all() {
    return [...this.#byId.values()].sort((a, b) => (a.position < b.position ? -1 : 1));
  }

  /** Reads the latest turns and starts to follow them, unless it has done so already. */
  async open() {
    if (this.#opened) return;
    const { conversation } = await query(CONVERSATION, this.address);
    this.#opened = true;
    this.#cursor = conversation?.cursor;
    this.#startFrom(conversation);
    subscribe(this.signal, {
      query: UPDATES,
      variables: () => ({ ...this.address, after: this.#cursor }),
      next: ({ conversationChanged }) => this.#apply(conversationChanged),
    });
  }

  async showEarlier() {
    const before = this.earlier;
    const { conversation } = await query(CONVERSATION, { ...this.address, before });
    if (before === this.earlier) this.#addPage(conversation);
    this.changed();
  }

  /** @param {Conversation | null} conversation */
  #startFrom(conversation) {
    this.#byId.clear();
    this.title = conversation?.title ?? "";
    this.#addPage(conversation);
  }

  /**
   * A turn that is already shown is kept as it is, because the subscription's next chunks follow on from its text.
   * @param {Conversation | null} conversation
   */
  #addPage(conversation) {
    const { nodes = [], pageInfo } = conversation?.turns ?? {};
    for (const turn of nodes) if (!this.#byId.has(turn.id)) this.#byId.set(turn.id, turn);
    this.earlier = pageInfo?.hasPreviousPage ? pageInfo.startCursor : null;
  }

  /** @param {ConversationUpdate} update */
  #apply({ cursor, reset, conversation, turnId, turn, chunks, progress }) {
    this.#cursor = cursor;
    if (reset) this.#startFrom(conversation);
    if (turn) this.#byId.set(turn.id, turn);
    const task = this.#byId.get(turnId ?? "")?.task;
    if (task) {
      for (const chunk of chunks) addChunk(task.outputs, chunk);
      task.progress = [...task.progress, ...progress].slice(-1);
      this.title ||= task.title;
    }
    this.changed();
  }
}

/** @param {Pick<import("schema").Output, "id" | "run" | "text" | "done">[]} outputs @param {OutputChunk} chunk */
function addChunk(outputs, chunk) {
  const { outputId: id, run, text, done } = chunk;
  const output = outputs.find((known) => known.id === id);
  if (output) appendChunk(output, chunk);
  else outputs.push({ id, run, text, done });
}
