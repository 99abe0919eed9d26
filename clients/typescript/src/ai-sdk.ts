// A transport for the AI SDK's `useChat`. A chat is a conversation, and each assistant message is a task.

import type { ChatTransport, UIMessage, UIMessageChunk } from "ai";
import type { Client } from "./client.js";
import { ConversationTurnsDocument, type FileFragment, type TurnFragment } from "./generated/graphql.js";
import { answerParts, type LiveTask } from "./streamed-text.js";

/** The data of an assistant message's `data-task` part. */
export type TaskData = Pick<LiveTask, "id" | "state" | "waits" | "plan" | "failure"> & { progress: string | null };

/** An assistant message has the id of its task. */
export type ConsigneMessage = UIMessage<unknown, { task: TaskData }>;

type Transport = ChatTransport<ConsigneMessage>;

const LOADED_MESSAGE_SUFFIX = ":message";

export class ConsigneChatTransport implements Transport {
  /** A resumed stream starts from the first word, and replaces what the message held. */
  readonly resumeStreamIsReplay = true;
  #client: Client;
  #agent: string;
  /** For each chat, the task that `loadMessages` gave unfinished. It may finish before the stream is resumed. */
  #unfinished = new Map<string, string>();

  constructor({ client, agent }: { client: Client; agent: string }) {
    this.#client = client;
    this.#agent = agent;
  }

  /** The chat's latest turns, to give to `useChat` as its `messages`. */
  async loadMessages(chatId: string, { turns = 50 } = {}): Promise<ConsigneMessage[]> {
    const latest = await this.#latestTurns(chatId, turns);
    const unfinished = latest.findLast((turn) => !turn.task.finishedAt);
    if (unfinished) this.#unfinished.set(chatId, unfinished.id);
    else this.#unfinished.delete(chatId);
    return latest.flatMap((turn) => this.#messagesOf(turn));
  }

  /** One message starts one task, however often it is sent. So `regenerate` shows that task again, and runs nothing. */
  async sendMessages({ chatId, messages, messageId, trigger, abortSignal }: Parameters<Transport["sendMessages"]>[0]) {
    const message = messages.at(-1);
    if (message?.role !== "user" || (trigger === "submit-message" && messageId)) {
      throw new Error("A conversation keeps its messages as they were sent. Send a new one, or amend the task.");
    }
    if (message.id.endsWith(LOADED_MESSAGE_SUFFIX)) {
      return this.#stream(message.id.slice(0, -LOADED_MESSAGE_SUFFIX.length), abortSignal);
    }
    const task = await this.#client.sendMessage({
      conversationId: chatId,
      agent: this.#agent,
      text: message.parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n\n"),
      files: await Promise.all(message.parts.flatMap((part) => (part.type === "file" ? fileOf(part) : []))),
      idempotencyKey: `${message.id}:${chatId.slice(-150)}`,
    });
    return this.#stream(task.id, abortSignal);
  }

  async reconnectToStream({ chatId, abortSignal }: Parameters<Transport["reconnectToStream"]>[0]) {
    const [last] = await this.#latestTurns(chatId, 1);
    const taskId = last && !last.task.finishedAt ? last.id : this.#unfinished.get(chatId);
    return taskId ? this.#stream(taskId, abortSignal) : null;
  }

  async #latestTurns(id: string, last: number) {
    return (await this.#client.query(ConversationTurnsDocument, { id, last })).conversation?.turns.nodes ?? [];
  }

  #messagesOf({ id, text, files, task }: TurnFragment): ConsigneMessage[] {
    const answer = answerParts(task).map(({ text }) => ({ type: "text" as const, text }));
    return [
      { id: id + LOADED_MESSAGE_SUFFIX, role: "user", parts: [{ type: "text", text }, ...this.#fileParts(files)] },
      { id, role: "assistant", parts: [taskPart(task), ...answer, ...this.#fileParts(task.outcome?.files ?? [])] },
    ];
  }

  #fileParts(files: FileFragment[]) {
    return files.map((file) => {
      return { type: "file" as const, filename: file.name, mediaType: file.mediaType, url: this.#client.link(file) };
    });
  }

  /** Aborting ends the stream. The task goes on. */
  #stream(taskId: string, signal: AbortSignal | undefined): ReadableStream<UIMessageChunk> {
    let stop = () => {};
    return new ReadableStream({
      start: (controller) => {
        if (signal?.aborted) return controller.close();
        const send = (chunks: UIMessageChunk[]) => chunks.forEach((chunk) => controller.enqueue(chunk));
        const message = new MessageWriter();
        const end = () => (stop(), controller.close());
        send([{ type: "start", messageId: taskId }]);
        const unsubscribe = this.#client.watchTask(taskId).subscribe(({ data: task, error }) => {
          if (error) return (stop(), controller.error(error));
          if (task) send(message.catchUp(task));
          if (!task?.finishedAt) return;
          send(this.#fileParts(task.outcome?.files ?? []));
          send([{ type: "finish-step" }, task.failure ? { type: "error", errorText: task.failure.message } : FINISH]);
          end();
        });
        stop = () => (unsubscribe(), signal?.removeEventListener("abort", end));
        signal?.addEventListener("abort", end);
      },
      cancel: () => stop(),
    });
  }
}

const FINISH: UIMessageChunk = { type: "finish" };

/** Turns each new state of a task into the chunks that bring its message up to date. */
class MessageWriter {
  #written = new Map<string, { text: string; done: boolean }>();
  #taskJson?: string;

  catchUp(task: LiveTask): UIMessageChunk[] {
    const chunks: UIMessageChunk[] = [];
    const part = taskPart(task);
    if (JSON.stringify(part) !== this.#taskJson) chunks.push(part);
    if (this.#taskJson === undefined) chunks.push({ type: "start-step" });
    this.#taskJson = JSON.stringify(part);

    const parts = answerParts(task);
    if (!this.#isContinuedBy(parts)) {
      // A call was tried again. The protocol can only take back a whole step, so all the text is written again.
      chunks.push({ type: "reset-step" });
      this.#written.clear();
    }
    for (const { id, text, done: isWhole } of parts) {
      const before = this.#written.get(id);
      const done = isWhole || Boolean(task.finishedAt);
      if (!before) chunks.push({ type: "text-start", id });
      if (text !== before?.text) chunks.push({ type: "text-delta", id, delta: text.slice(before?.text.length) });
      if (done && !before?.done) chunks.push({ type: "text-end", id });
      this.#written.set(id, { text, done: done || Boolean(before?.done) });
    }
    return chunks;
  }

  #isContinuedBy(parts: { id: string; text: string }[]): boolean {
    return [...this.#written].every(([id, { text, done }], index) => {
      const now = parts[index];
      return now?.id === id && (done ? now.text === text : now.text.startsWith(text));
    });
  }
}

function taskPart({ id, state, waits, plan, failure, progress }: LiveTask) {
  const data: TaskData = { id, state, waits, plan, failure, progress: progress.at(-1)?.text ?? null };
  return { type: "data-task" as const, id, data };
}

async function fileOf({ url, filename, mediaType }: { url: string; filename?: string; mediaType: string }) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`The attachment ${filename ?? url} cannot be read: HTTP ${response.status}.`);
  return new File([await response.blob()], filename ?? "attachment", { type: mediaType });
}
