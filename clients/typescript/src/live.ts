import type { SubscribeOptions } from "./connection.js";

export interface LiveState<Data> {
  /** Undefined until it has loaded. */
  data: Data | undefined;
  /** Set if following has ended for good: the task does not exist, the token stays refused, or `url` is wrong. */
  error: Error | undefined;
  /** False while the server is out of reach, when `data` may be behind. It catches up by itself. */
  connected: boolean;
}

export type Follow<Data> = (set: (data: Data) => void, options: Required<SubscribeOptions>) => Promise<void>;

export const LOADING: LiveState<never> = { data: undefined, error: undefined, connected: false };

/** A value that follows the server for as long as it has listeners. Each state is a new, immutable object. */
export class Live<Data> {
  #state: LiveState<Data> = LOADING;
  #listeners = new Set<{ listener: (state: LiveState<Data>) => void }>();
  #following?: AbortController;
  #follow: Follow<Data>;

  constructor(follow: Follow<Data>) {
    this.#follow = follow;
  }

  get = (): LiveState<Data> => this.#state;

  /** Calls `listener` with the state now, and after each change. Returns the function that stops it. */
  subscribe = (listener: (state: LiveState<Data>) => void): (() => void) => {
    const entry = { listener };
    if (this.#listeners.add(entry).size === 1) this.#start();
    listener(this.#state);
    return () => {
      if (this.#listeners.delete(entry) && !this.#listeners.size) this.#following?.abort();
    };
  };

  #start() {
    const following = (this.#following = new AbortController());
    const { signal } = following;
    const change = (changes: Partial<LiveState<Data>>) => {
      if (signal.aborted) return;
      this.#state = { ...this.#state, ...changes };
      for (const { listener } of [...this.#listeners]) {
        try {
          listener(this.#state);
        } catch (error) {
          // As with an event listener, the error is reported as uncaught, and the other listeners go on being told.
          queueMicrotask(() => {
            throw error;
          });
        }
      }
    };
    const onConnected = (connected: boolean) => connected !== this.#state.connected && change({ connected });
    this.#state = this.#state.error ? LOADING : this.#state;
    Promise.resolve()
      .then(() => this.#follow((data) => change({ data }), { signal, onConnected }))
      .catch((error) => {
        change({ error, connected: false });
        following.abort();
      });
  }
}
