/** Query results that are kept current by asking again whenever a subscription says that something changed. */

import { redraw } from "../ui/screen.js";
import { Unreachable } from "./http.js";
import { subscribe } from "./socket.js";

const PAUSE_MS = 250;
const RETRY_MS = 2000;
const POLL_MS = 5000;
const PAGE_SIZE = 200;

/** @type {Set<Live<any>>} */
const shown = new Set();

export const refreshAll = () => Promise.all([...shown].map((live) => live.refresh()));

/** @template T */
export class Live {
  /** @type {T | undefined} */
  data;
  /** @type {Error | undefined} */
  error;
  /** Resolves the promises of `refresh` whose load has not started yet. @type {(() => void)[]} */
  #asking = [];
  #loading = false;

  /** @param {AbortSignal} signal @param {() => Promise<T>} load */
  constructor(signal, load) {
    this.signal = signal;
    this.load = load;
    shown.add(this);
    signal.addEventListener("abort", () => shown.delete(this));
    this.refresh();
  }

  get offline() {
    return this.error instanceof Unreachable;
  }

  /**
   * However often it is called, one query runs at a time, and the last one starts after the last call.
   * @returns {Promise<void>} Resolves when a query that started after the call has ended.
   */
  refresh() {
    return new Promise((resolve) => {
      this.#asking.push(resolve);
      if (!this.#loading) this.#loadWhileAsked();
    });
  }

  async #loadWhileAsked() {
    this.#loading = true;
    while (this.#asking.length && !this.signal.aborted) {
      const asked = this.#asking.splice(0);
      const started = performance.now();
      try {
        this.data = await this.load();
        this.error = undefined;
      } catch (error) {
        this.error = /** @type {Error} */ (error);
        setTimeout(() => this.error && this.refresh(), RETRY_MS);
      }
      redraw();
      asked.forEach((resolve) => resolve());
      // Resting as long as the query took leaves a busy server at least half of its time.
      await new Promise((resolve) => setTimeout(resolve, Math.max(PAUSE_MS, performance.now() - started)));
    }
    this.#asking.splice(0).forEach((resolve) => resolve());
    this.#loading = false;
  }

  /**
   * Refreshes every few seconds while the tab is visible, for changes that no subscription tells of.
   * @param {{ everyMs?: number, onlyIf?: () => boolean }} [options]
   */
  poll({ everyMs = POLL_MS, onlyIf = () => true } = {}) {
    const timer = setInterval(() => !document.hidden && onlyIf() && this.refresh(), everyMs);
    this.signal.addEventListener("abort", () => clearInterval(timer));
    return this;
  }

  /** Refreshes at each message of a subscription. @param {string} query @param {object} [variables] */
  follow(query, variables, signal = this.signal) {
    const refresh = () => this.refresh();
    subscribe(signal, { query, variables: () => variables ?? {}, next: refresh, ended: refresh });
    return this;
  }
}

/**
 * @template N
 * @typedef {{ nodes: N[], totalCount: number, pageInfo: { hasNextPage: boolean, endCursor: string | null } }} Page
 */

export const PAGE = "totalCount pageInfo { hasNextPage endCursor }";

/**
 * The first `count` nodes of a connection.
 * @template N
 * @param {number} count @param {(page: { first: number, after?: string | null }) => Promise<Page<N> | undefined>} load
 */
export async function firstNodes(count, load) {
  /** @type {N[]} */
  const nodes = [];
  let page;
  do {
    page = await load({ first: Math.min(count - nodes.length, PAGE_SIZE), after: page?.pageInfo.endCursor });
    nodes.push(...(page?.nodes ?? []));
  } while (page?.pageInfo.hasNextPage && nodes.length < count);
  return { nodes, totalCount: page?.totalCount ?? 0 };
}

/**
 * A live list that shows more of itself on request.
 * @template N
 * @param {AbortSignal} signal @param {Parameters<typeof firstNodes<N>>[1]} load
 * @param {{ step?: number, first?: number, loaded?: (nodes: N[]) => Promise<void> }} [options]
 *   `step`: how many nodes `more()` adds. `first`: how many it starts with. `loaded`: awaited at the end of each load.
 */
export function liveList(signal, load, { step = 50, first = 0, loaded } = {}) {
  let count = Math.max(first, step);
  const live = new Live(signal, async () => {
    const page = await firstNodes(count, load);
    await loaded?.(page.nodes);
    return page;
  });
  const more = () => {
    count += step;
    live.refresh();
  };
  return Object.assign(live, { more });
}
