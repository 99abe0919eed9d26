import type { Connection } from "./connection.js";
import { ConsigneError, hasCode } from "./errors.js";
import { TaskChangedDocument, TaskEventsDocument, TaskSnapshotDocument } from "./generated/graphql.js";
import { Live } from "./live.js";
import { withStreamed, type LiveTask } from "./streamed-text.js";

/**
 * The task's fields come from `taskChanged`, and its text from a snapshot and the events after it. When the task
 * finishes or is retried, it starts from a new snapshot, so a task is never shown finished without its last words.
 */
export function watchTask(connection: Connection, id: string): Live<LiveTask> {
  return new Live(async (set, options) => {
    let task: LiveTask | undefined;
    let streaming = new AbortController();
    let fail: (error: unknown) => void;
    const failure = new Promise((_, reject) => (fail = reject));
    options.signal.addEventListener("abort", () => streaming.abort());

    async function startFromSnapshot() {
      streaming.abort();
      if (options.signal.aborted) return;
      const { signal } = (streaming = new AbortController());
      const snapshot = await connection.read(TaskSnapshotDocument, { id }, { ...options, signal });
      if (!snapshot || signal.aborted) return;
      if (!snapshot.task) throw new ConsigneError("NOT_FOUND", "There is no such task.");
      set((task = snapshot.task));
      if (task.finishedAt) return;
      followText(snapshot.task.cursor, signal)
        // The cursor is refused if the database was restored from a backup.
        .catch((error) => (hasCode(error, "INVALID_INPUT") ? startFromSnapshot() : Promise.reject(error)))
        .catch(fail);
    }

    async function followText(after: string, signal: AbortSignal) {
      const variables = { id, after };
      for await (const { taskEvents } of connection.subscribe(TaskEventsDocument, variables, { signal })) {
        if (signal.aborted) return;
        variables.after = taskEvents.cursor;
        const chunks = taskEvents.events.filter((event) => event.__typename === "OutputChunk");
        const ownChunks = chunks.filter((chunk) => chunk.task.id === task!.id);
        const progress = taskEvents.events.filter((event) => event.__typename === "ProgressMessage");
        if (ownChunks.length || progress.length) set((task = withStreamed(task!, ownChunks, progress)));
      }
      // The task finished. If it was retried at once, `taskChanged` may never say so.
      if (!signal.aborted) await startFromSnapshot();
    }

    async function followFields() {
      for await (const { taskChanged } of connection.subscribe(TaskChangedDocument, { id }, options)) {
        if (task && task.finishedAt === taskChanged.finishedAt) set((task = { ...task, ...taskChanged }));
        else await startFromSnapshot();
      }
    }

    await Promise.race([followFields(), failure]);
  });
}
