// Reaches one server: requests by HTTP, subscriptions by WebSocket, and new tries while the server is away.

import type { DocumentTypeDecoration } from "@graphql-typed-document-node/core";
import { createClient, type Client as SocketClient } from "graphql-ws";
import { ConsigneError, dataOf, hasCode, type Reply } from "./errors.js";

export interface ClientOptions {
  /** The server's address, such as `https://agents.example.com`. In a browser it may be a path, such as `/agents`. */
  url: string;
  /**
   * A token, or a function that gets one from your back end. The function is called again whenever the server refuses
   * the last token, as it does once that expires. Leave it out if the server authenticates by cookie.
   */
  token?: string | (() => string | Promise<string>);
  /** For how many seconds a query or a mutation is tried again while the server is away. The default is 60. */
  retryFor?: number;
  /** Whether `fetch` sends cookies to another origin. */
  credentials?: RequestCredentials;
  /** A WebSocket class, for Node.js before version 22. */
  webSocketImpl?: unknown;
}

/** GraphQL text, which may carry the types that GraphQL Code Generator gives it with `documentMode: "string"`. */
export type Document<Data, Variables> = string | (String & DocumentTypeDecoration<Data, Variables>);

export interface SubscribeOptions {
  /** Ends the iteration, without an error. */
  signal?: AbortSignal;
  /** Called with false when the connection is lost, and with true once it is back. */
  onConnected?: (connected: boolean) => void;
}

/**
 * The server closes a socket, with all its subscriptions, when a message is over its limit. A request of up to this
 * many characters is below any such limit.
 */
const SMALL_REQUEST = 32 * 1024;
const DEFAULT_RETRY_SECONDS = 60;
const TEMPORARY_STATUSES = [408, 429, 502, 503, 504];
const TOKEN_REFUSED = 4403;
const MESSAGE_TOO_LARGE = 1009;
const MAX_TOKEN_REFUSALS = 3;
const REQUEST_MILLISECONDS = 60_000;
const PING_MILLISECONDS = 15_000;

export const isSmall = (variables: unknown) => JSON.stringify(variables).length <= SMALL_REQUEST;

export class Connection {
  readonly url: string;
  #options: ClientOptions;
  #token?: Promise<string>;
  #socket?: SocketClient;
  /** The token with which the socket last connected. */
  #socketToken?: Promise<string>;
  /** Whether the socket is open, and the server has accepted its token. */
  #socketIsUp = false;
  #socketWasEverUp = false;
  #onSocketUp = new Set<() => void>();

  constructor(options: ClientOptions) {
    this.#options = options;
    this.url = options.url.trim().replace(/(\/graphql)?\/*$/, "");
  }

  get #retryFor() {
    return this.#options.retryFor ?? DEFAULT_RETRY_SECONDS;
  }

  /** A whole address for a path that the server gave, or that starts with `url`. */
  resolve(path: string): string {
    return new URL(path, new URL(`${this.url}/`, globalThis.location?.href)).href;
  }

  async request<Data, Variables>(document: Document<Data, Variables>, variables: Variables, retry: boolean) {
    const body = JSON.stringify({ query: String(document), variables });
    return dataOf<Data>(await this.post("graphql", body, "application/json", retry));
  }

  /** A query that is tried until the server answers. The result is undefined if `signal` aborts first. */
  async read<Data, Variables>(
    document: Document<Data, Variables>,
    variables: Variables,
    { signal, onConnected }: SubscribeOptions,
  ) {
    const pacing = this.#pacing(Infinity);
    while (!signal?.aborted) {
      try {
        const data = await this.request(document, variables, false);
        onConnected?.(true);
        return data;
      } catch (error) {
        onConnected?.(false);
        await pacing.waitToRetry(error);
      }
    }
  }

  /** With `retry`, it is sent again after an outage, so it has to be safe to repeat. */
  async post(path: string, body: string | Blob, mediaType: string, retry: boolean): Promise<Reply> {
    const pacing = this.#pacing(retry ? this.#retryFor : 0);
    for (;;) {
      try {
        return await this.#postOnce(path, body, mediaType);
      } catch (error) {
        await pacing.waitToRetry(error);
      }
    }
  }

  /**
   * After a lost connection it subscribes again, however long that takes, with `variables` as they are then.
   * Without `resume`, it only does so until the first result has come, and for `retryFor` seconds at most. A later
   * loss just ends the iteration.
   */
  async *subscribe<Data, Variables extends Record<string, unknown>>(
    document: Document<Data, Variables>,
    variables: Variables,
    { signal, onConnected }: SubscribeOptions = {},
    resume = true,
  ): AsyncGenerator<Data, void> {
    const retrySeconds = resume ? Infinity : this.#retryFor;
    let pacing = this.#pacing(retrySeconds);
    let triesAgain = true;
    while (!signal?.aborted) {
      // A resumed subscription may have nothing to send for hours, so its socket has to show that the outage is over.
      let wasUp = false;
      const socketUp = () => {
        wasUp = true;
        if (!signal?.aborted) onConnected?.(true);
      };
      this.#onSocketUp.add(socketUp);
      if (this.#socketIsUp) socketUp();
      try {
        for await (const data of this.#subscribeOnce<Data>(String(document), variables, signal)) {
          pacing = this.#pacing(retrySeconds);
          triesAgain = resume;
          onConnected?.(true);
          yield data;
        }
        return;
      } catch (error) {
        this.#onSocketUp.delete(socketUp);
        if (signal?.aborted || !triesAgain) return;
        if (wasUp && !this.#socketIsUp) pacing = this.#pacing(retrySeconds);
        onConnected?.(false);
        const reason = await this.#probeAddress(error);
        if (signal?.aborted) return;
        await pacing.waitToRetry(reason);
      } finally {
        this.#onSocketUp.delete(socketUp);
      }
    }
  }

  /**
   * A browser never says why a socket could not open. If none has opened yet, this sends an HTTP request to find out
   * whether `url` is wrong. It returns that request's error if there is one, and otherwise the socket's.
   */
  async #probeAddress(error: unknown): Promise<unknown> {
    if (this.#socketWasEverUp || !hasCode(error, "UNAVAILABLE")) return error;
    return this.request("{ __typename }", {}, false).then(
      () => error,
      (reason) => reason,
    );
  }

  /** Spaces out the tries of one outage, and gives up after that many seconds or a few refused tokens in a row. */
  #pacing(seconds: number) {
    const renews = typeof this.#options.token === "function";
    let since: number | undefined;
    let refusals = 0;
    return {
      /** Throws the error, unless another try may succeed. */
      async waitToRetry(error: unknown) {
        const now = performance.now();
        const elapsed = now - (since ??= now); // Exactly 0 at the first failure, so 0 seconds means no second try.
        if (hasCode(error, "UNAUTHENTICATED") && renews && ++refusals <= MAX_TOKEN_REFUSALS) {
          if (refusals === 1) return;
        } else if (!hasCode(error, "UNAVAILABLE") || elapsed >= seconds * 1000) throw error;
        const delay = Math.min(100 + elapsed / 4, 5000) * (0.5 + Math.random() / 2);
        await new Promise((resolve) => setTimeout(resolve, delay));
      },
    };
  }

  #currentToken(): Promise<string> | undefined {
    const { token } = this.#options;
    if (token == null) return undefined;
    return (this.#token ??= Promise.resolve()
      .then(() => (typeof token === "function" ? token() : token))
      .then(checkedToken)
      .catch((cause) => {
        this.#token = undefined;
        // Your back end may be restarting too. Throw a ConsigneError from the function to give up at once.
        throw cause instanceof ConsigneError ? cause : unavailable(`Cannot get a token: ${cause}`);
      }));
  }

  #forgetToken(refused: Promise<string> | undefined) {
    if (this.#token === refused) this.#token = undefined;
  }

  async #postOnce(path: string, body: string | Blob, mediaType: string): Promise<Reply> {
    const url = this.resolve(path);
    const token = this.#currentToken();
    const headers = new Headers({ ...(await authorization(token)), ...(mediaType && { "content-type": mediaType }) });
    const signal = typeof body === "string" ? AbortSignal.timeout(REQUEST_MILLISECONDS) : null;
    let response: Response, text: string;
    try {
      response = await fetch(url, { method: "POST", body, headers, signal, credentials: this.#options.credentials });
      text = await response.text();
    } catch (cause) {
      throw unavailable(`Cannot reach ${url}, or CONSIGNE_ORIGINS does not list this page's origin: ${cause}`);
    }
    if (response.status === 401) this.#forgetToken(token);
    if (TEMPORARY_STATUSES.includes(response.status)) throw unavailable(`${url} answered HTTP ${response.status}.`);
    if (response.status === 404 || !response.headers.get("content-type")?.includes("json")) {
      throw new ConsigneError("INTERNAL", `${url} is not Consigne's API: it answered HTTP ${response.status}.`);
    }
    const reply: Reply = JSON.parse(text);
    dataOf(reply);
    return reply;
  }

  async *#subscribeOnce<Data>(query: string, variables: Record<string, unknown>, signal?: AbortSignal) {
    await this.#currentToken(); // If this fails inside graphql-ws, its cause is lost.
    if (signal?.aborted) return;
    const results = (this.#socket ??= this.#createSocket()).iterate({ query, variables: { ...variables } });
    const end = () => void results.return?.();
    const aborted = () => void results.throw?.(signal?.reason);
    signal?.addEventListener("abort", aborted);
    try {
      for await (const reply of results) {
        if (signal?.aborted) return;
        yield dataOf<Data>(reply);
      }
    } catch (cause) {
      throw this.#socketError(cause, { query, variables });
    } finally {
      signal?.removeEventListener("abort", aborted);
      end();
    }
  }

  /** graphql-ws fails with a list of GraphQL errors, a close event or an error event. */
  #socketError(cause: unknown, request: object): unknown {
    if (cause instanceof ConsigneError) return cause;
    if (Array.isArray(cause)) dataOf({ errors: cause });
    const { code, reason } = cause as Partial<CloseEvent>;
    if (code === TOKEN_REFUSED) return new ConsigneError("UNAUTHENTICATED", reason ?? "");
    // The other subscriptions on the socket were closed with it, and only have to subscribe again.
    if (code === MESSAGE_TOO_LARGE && !isSmall(request)) {
      return new ConsigneError("TOO_LARGE", reason || "The message is too large.");
    }
    return unavailable(`The connection to ${this.url} was lost.`);
  }

  #createSocket(): SocketClient {
    let silence: ReturnType<typeof setTimeout> | undefined;
    const socket = createClient({
      url: this.resolve("graphql").replace(/^http/, "ws"),
      webSocketImpl: this.#options.webSocketImpl,
      connectionParams: () => authorization((this.#socketToken = this.#currentToken())),
      retryAttempts: 0, // Its own retries would send the first cursor again.
      lazyCloseTimeout: 1000,
      keepAlive: PING_MILLISECONDS,
      connectionAckWaitTimeout: PING_MILLISECONDS,
      on: {
        // After a sleep or a change of network, a socket can be dead without being closed.
        ping: (received) => void (received || (silence = setTimeout(() => socket.terminate(), PING_MILLISECONDS))),
        message: () => clearTimeout(silence),
        connected: () => {
          this.#socketIsUp = this.#socketWasEverUp = true;
          for (const listener of [...this.#onSocketUp]) listener();
        },
        closed: (event) => {
          this.#socketIsUp = false;
          clearTimeout(silence);
          if ((event as CloseEvent).code === TOKEN_REFUSED) this.#forgetToken(this.#socketToken);
        },
      },
    });
    return socket;
  }
}

/** Without this check, a socket would go on trying for ever with a token that it cannot send. */
function checkedToken(token: unknown): string {
  if (typeof token === "string" && /^[ -~]*$/.test(token.trim())) return token.trim();
  const got = typeof token === "string" ? "other text, perhaps a web page" : `of type ${typeof token}`;
  throw new ConsigneError("INVALID_INPUT", `The token has to be one line of ASCII text, but it is ${got}.`);
}

async function authorization(token: Promise<string> | undefined): Promise<Record<string, string>> {
  return token ? { authorization: `Bearer ${await token}` } : {};
}

function unavailable(message: string) {
  return new ConsigneError("UNAVAILABLE", message);
}
