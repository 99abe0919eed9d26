/**
 * A task's messages and streamed text, each shown once: a snapshot, then the events after the snapshot's cursor.
 * Only the latest messages are held, however long the task runs.
 */

import { query } from "../../api/http.js";
import { Live } from "../../api/live.js";
import { subscribe } from "../../api/socket.js";
import { appendChunk } from "../../parts/streamed-text.js";
import { redraw } from "../../ui/screen.js";

/** @import { Output, OutputChunk, ProgressMessage } from "schema" */

const MESSAGES = 200;
const OUTPUTS = 20;
const MESSAGE = "cursor at text fraction task { id title }";

const SNAPSHOT = `query Feed($id: ID!) {
  task(id: $id) {
    cursor
    progress(last: ${MESSAGES}, descendants: true) { ${MESSAGE} }
    outputs(last: ${OUTPUTS}, descendants: true) { id run text done task { id title } }
  }
}`;

const EVENTS = `subscription Events($id: ID!, $after: String) {
  taskEvents(taskId: $id, after: $after) {
    cursor
    events {
      __typename
      ... on ProgressMessage { ${MESSAGE} }
      ... on OutputChunk { outputId run text done task { id title } }
    }
  }
}`;

const EARLIER = `query Earlier($id: ID!, $before: String) {
  task(id: $id) {
    events(last: 500, before: $before) {
      pageInfo { hasPreviousPage startCursor }
      nodes { __typename ... on ProgressMessage { ${MESSAGE} } }
    }
  }
}`;

export class Feed {
  /** @type {ProgressMessage[]} */
  messages = [];
  /** @type {Omit<Output, "__typename">[]} */
  outputs = [];
  hasEarlier = false;
  #capacity = MESSAGES;
  /** @type {string | undefined} */
  #cursor;
  #listening = false;

  /** @param {AbortSignal} signal @param {string} id @param {() => void} changed Called for events other than messages and chunks. */
  constructor(signal, id, changed) {
    this.signal = signal;
    this.id = id;
    this.changed = changed;
    this.snapshot = new Live(signal, async () => {
      const task = this.#cursor ? null : (await query(SNAPSHOT, { id })).task;
      if (task) {
        this.messages = task.progress;
        this.outputs = task.outputs;
        this.hasEarlier = task.progress.length === MESSAGES;
        this.#cursor = task.cursor;
        this.listen();
      }
      return this;
    });
  }

  /** Subscribes to the events after the last one that arrived, unless it is subscribed already. */
  listen() {
    if (this.#listening || !this.#cursor) return;
    this.#listening = true;
    subscribe(this.signal, {
      query: EVENTS,
      variables: () => ({ id: this.id, after: this.#cursor }),
      next: ({ taskEvents }) => this.#add(taskEvents),
      complete: () => (this.#listening = false),
      refused: () => this.#startAgain(),
    });
  }

  /** The server refuses the cursor if its database was restored from a backup, and has lost the latest events. */
  #startAgain() {
    this.#listening = false;
    this.#cursor = undefined;
    this.snapshot.refresh();
    this.changed();
  }

  async showEarlier() {
    /** @type {string | null | undefined} */
    let before = this.messages[0].cursor;
    /** @type {ProgressMessage[]} */
    const earlier = [];
    /** @type {import("schema").TaskEventConnection | undefined} */
    let page;
    this.#capacity = Infinity; // Dropping the oldest message meanwhile would leave a gap after the earlier ones.
    try {
      do {
        page = (await query(EARLIER, { id: this.id, before })).task?.events;
        before = page?.pageInfo.startCursor;
        const events = /** @type {(ProgressMessage | OutputChunk)[]} */ (page?.nodes ?? []);
        earlier.unshift(...events.filter((event) => event.__typename === "ProgressMessage"));
      } while (page?.pageInfo.hasPreviousPage && earlier.length < MESSAGES);
      this.messages.unshift(...earlier);
      this.hasEarlier = Boolean(page?.pageInfo.hasPreviousPage);
    } finally {
      this.#capacity = this.messages.length + MESSAGES;
      redraw();
    }
  }

  /** @param {import("schema").TaskEventBatch} batch */
  #add({ cursor, events }) {
    let changed = false;
    for (const event of /** @type {(ProgressMessage | OutputChunk)[]} */ (events)) {
      if (event.__typename === "ProgressMessage") this.messages.push(event);
      else if (event.__typename === "OutputChunk") this.#write(event);
      else changed = true;
    }
    this.#cursor = cursor;
    if (this.messages.splice(0, this.messages.length - this.#capacity).length) this.hasEarlier = true;
    if (changed) this.changed();
  }

  /** @param {OutputChunk} chunk */
  #write(chunk) {
    const { outputId: id, run, text, done, task } = chunk;
    const output = this.outputs.find((known) => known.id === id);
    if (output) return appendChunk(output, chunk);
    // An output that is still being written is never dropped: its next chunk would look like a beginning.
    this.outputs = [...this.outputs, { id, run, text, done, task }].filter(
      (kept, index, all) => !kept.done || index >= all.length - OUTPUTS,
    );
  }
}
