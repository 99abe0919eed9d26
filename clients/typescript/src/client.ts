import { Connection, isSmall, type ClientOptions, type Document, type SubscribeOptions } from "./connection.js";
import { ConsigneError, hasCode, Refusal } from "./errors.js";
import * as api from "./generated/graphql.js";
import type { Live } from "./live.js";
import type { LiveTask } from "./streamed-text.js";
import { watchConversation, type Conversation } from "./watch-conversation.js";
import { watchInbox } from "./watch-inbox.js";
import { watchTask } from "./watch-task.js";

type Task = api.TaskFragment;
type Key = { idempotencyKey?: string | null };

/** An input whose `files` may also be those of a file picker, which are then uploaded first. */
export type WithFiles<Input> = Omit<Input, "files"> & { files?: Iterable<File | api.FileInput> | null };

/**
 * A connection to a Consigne server. Make one for the whole page: its socket opens when needed, and closes when idle.
 *
 * Every call is tried again while the server is away, and no mutation acts twice because of that.
 * A mutation that is refused throws a `Refusal`.
 */
export class Client {
  #connection: Connection;

  constructor(options: ClientOptions) {
    this.#connection = new Connection(options);
  }

  /** A task, with its streamed text and progress. */
  watchTask(id: string): Live<LiveTask> {
    return watchTask(this.#connection, id);
  }

  /** The open waits of all the tasks that the token sees, oldest first. */
  watchInbox(kinds: api.WaitKind[] = ["QUESTION", "APPROVAL", "VERIFICATION"]): Live<api.WaitFragment[]> {
    return watchInbox(this.#connection, kinds);
  }

  /** A conversation's turns. It may be one that has no message yet. */
  watchConversation(id: string): Live<Conversation> {
    return watchConversation(this.#connection, id);
  }

  /** Resolves once the task is stored. */
  async createTask(input: WithFiles<api.TaskCreateInput>): Promise<Task> {
    const prepared = await this.#prepared(input);
    return visibleTask(await this.#mutate(api.TaskCreateDocument, { input: prepared }, prepared.idempotencyKey));
  }

  /** Creates a task, and resolves once it is finished, whether or not it completed. Aborting leaves it running. */
  async runTask(input: WithFiles<api.TaskCreateInput>, { signal }: { signal?: AbortSignal } = {}): Promise<Task> {
    signal?.throwIfAborted();
    const prepared = await this.#prepared(input);
    const task = isSmall(prepared)
      ? await withKeyOnFailure(this.#runOnSocket(prepared, signal), prepared.idempotencyKey)
      : await this.createTask(prepared);
    if (task?.finishedAt) return task;
    if (task) {
      for await (const { taskChanged } of this.subscribe(api.TaskChangedDocument, { id: task.id }, { signal })) {
        if (taskChanged.finishedAt) return taskChanged;
      }
    }
    throw signal?.reason;
  }

  /**
   * Gives the task once it is finished, or just its id if the connection was lost first. The input is not sent again,
   * because a database that was restored from a backup may have lost the key, and would create a second task.
   */
  async #runOnSocket(input: api.TaskCreateInput, signal?: AbortSignal): Promise<Task | Unfinished | undefined> {
    let task: Unfinished | undefined;
    for await (const { taskRun } of this.#connection.subscribe(api.TaskRunDocument, { input }, { signal }, false)) {
      task = visibleTask(accepted(taskRun));
      if (taskRun.finishedTask) return taskRun.finishedTask;
    }
    return task;
  }

  /** Adds a message to a conversation, and resolves with the task that it starts. */
  async sendMessage(input: WithFiles<api.MessageSendInput>): Promise<Task> {
    const prepared = await this.#prepared(input);
    return visibleTask(await this.#mutate(api.MessageSendDocument, { input: prepared }, prepared.idempotencyKey));
  }

  async amendTask(id: string, input: WithFiles<api.TaskAmendInput>): Promise<Task> {
    const prepared = await this.#prepared(input);
    return visibleTask(await this.#mutate(api.TaskAmendDocument, { id, input: prepared }, prepared.idempotencyKey));
  }

  /** Resolves with the successor. */
  async replaceTask(id: string, expectedRevision: number, input: WithFiles<api.TaskCreateInput>): Promise<Task> {
    const task = await this.#prepared(input);
    const variables = { id, input: { expectedRevision, task } };
    return visibleTask(await this.#mutate(api.TaskReplaceDocument, variables, task.idempotencyKey));
  }

  pauseTask(id: string, options: Key = {}) {
    return this.#keyed(api.TaskPauseDocument, { id, ...options }).then(visibleTask);
  }

  resumeTask(id: string, options: Key = {}) {
    return this.#keyed(api.TaskResumeDocument, { id, ...options }).then(visibleTask);
  }

  cancelTask(id: string, options: Omit<api.TaskCancelMutationVariables, "id"> = {}) {
    return this.#keyed(api.TaskCancelDocument, { id, ...options }).then(visibleTask);
  }

  retryTask(id: string, options: Key = {}) {
    return this.#keyed(api.TaskRetryDocument, { id, ...options }).then(visibleTask);
  }

  /** Resolves with the new task. */
  acceptFollowUp(id: string, options: Key = {}) {
    return this.#keyed(api.FollowUpAcceptDocument, { id, ...options }).then(visibleTask);
  }

  /** This and the three replies below resolve with null if the token may act on the task without seeing it. */
  signalTask(id: string, name: string, payload?: unknown, options: Key = {}) {
    return this.#keyed(api.TaskSignalDocument, { id, name, payload, ...options });
  }

  answerQuestion(waitId: string, answer: unknown, options: Key = {}) {
    return this.#keyed(api.QuestionAnswerDocument, { waitId, answer, ...options });
  }

  decideApproval(waitId: string, decision: Omit<api.ApprovalDecideMutationVariables, "waitId">) {
    return this.#keyed(api.ApprovalDecideDocument, { waitId, ...decision });
  }

  verifyCall(callId: string, finding: Omit<api.CallVerifyMutationVariables, "callId">) {
    return this.#keyed(api.CallVerifyDocument, { callId, ...finding });
  }

  /** A `File` in an input's `files` is uploaded by itself, so this is seldom needed. */
  async upload(file: File): Promise<api.FileInput> {
    const { uploadId } = (await this.#connection.post("files", file, file.type, true)) as { uploadId: string };
    return { name: file.name, uploadId };
  }

  /** An address that downloads the file. It lasts a few minutes, so ask for it when the person clicks. */
  async fileUrl(id: string): Promise<string> {
    const { node } = await this.query(api.FileUrlDocument, { id });
    if (node?.__typename !== "WorkingSetFile") throw new ConsigneError("NOT_FOUND", "There is no such file.");
    return this.link(node);
  }

  /** The whole address of a file's `url`. It lasts a few minutes from when the file was read. */
  link(file: { url: string }): string {
    return this.#connection.resolve(file.url);
  }

  /** The data of any GraphQL query. A mutation is sent only once, because it may not be safe to repeat. */
  query<Data = any, Variables = Record<string, unknown>>(document: Document<Data, Variables>, variables?: Variables) {
    return this.#connection.request(document, variables as Variables, !hasMutation(String(document)));
  }

  /**
   * The data of each result of any GraphQL subscription. After a lost connection it subscribes again with `variables`
   * as they are then, so keep your cursor in them. It refuses a mutation, which that would repeat.
   */
  subscribe<Data = any, Variables extends Record<string, unknown> = Record<string, unknown>>(
    document: Document<Data, Variables>,
    variables: Variables,
    options?: SubscribeOptions,
  ): AsyncGenerator<Data, void> {
    if (hasMutation(String(document)))
      throw new TypeError("subscribe takes a subscription. Send a mutation with query.");
    return this.#connection.subscribe(document, variables, options);
  }

  /** The input with its files uploaded, and with an idempotency key. */
  async #prepared<Input extends WithFiles<Key>>({ files, ...input }: Input) {
    const uploads = [...(files ?? [])].map((file) => (file instanceof Blob ? this.upload(file) : file));
    const idempotencyKey: string = (input as Key).idempotencyKey ?? newKey();
    return { ...input, files: await Promise.all(uploads), idempotencyKey };
  }

  #keyed<Variables extends Key>(document: TaskMutation<Variables>, variables: NoInfer<Variables>) {
    const idempotencyKey = variables.idempotencyKey ?? newKey();
    return this.#mutate(document, { ...variables, idempotencyKey }, idempotencyKey);
  }

  async #mutate<Variables>(document: TaskMutation<Variables>, variables: NoInfer<Variables>, key: string) {
    return accepted((await withKeyOnFailure(this.#connection.request(document, variables, true), key)).payload);
  }
}

/** Whether the word `mutation` is in the document, outside its strings and comments. */
function hasMutation(document: string): boolean {
  const stringsAndComments = /"""(?:\\"""|[^])*?"""|"(?:\\.|[^"\\])*"|#.*/g;
  return /(?<![\w$])mutation\b/.test(document.replace(stringsAndComments, " "));
}

/** If the server stays away, the error carries the key with which the caller can safely try again. */
async function withKeyOnFailure<Result>(request: Promise<Result>, key: string): Promise<Result> {
  try {
    return await request;
  } catch (error) {
    if (hasCode(error, "UNAVAILABLE")) (error as ConsigneError).idempotencyKey = key;
    throw error;
  }
}

type TaskMutation<Variables> = Document<{ payload: api.TaskPayloadFragment }, Variables>;

type Unfinished = { id: string; finishedAt?: undefined };

function accepted<T>({ task, userErrors }: { task?: T | null; userErrors: api.UserErrorFragment[] }): T | null {
  if (userErrors.length) throw new Refusal(userErrors[0]);
  return task ?? null;
}

function visibleTask<T>(task: T | null): T {
  if (task) return task;
  throw new ConsigneError("NOT_FOUND", "The change was made, but its task is deleted or hidden from this token.");
}

/** `crypto.randomUUID` is missing from pages that are served without TLS. */
function newKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
