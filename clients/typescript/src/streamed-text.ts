// Assembles a task's streamed text and progress from a snapshot and the events after it.

import type { ChunkFragment, ProgressFragment, StreamedFragment, TaskFragment } from "./generated/graphql.js";

/** A task with its latest 100 outputs and progress messages. */
export type LiveTask = TaskFragment & StreamedFragment;

/** The number of outputs and of progress messages that the `Streamed` fragment selects. */
const KEPT = 100;

export function withStreamed(task: LiveTask, chunks: ChunkFragment[], progress: ProgressFragment[]): LiveTask {
  const outputs = [...task.outputs];
  for (const { outputId: id, run, text, done } of chunks) {
    const index = outputs.findLastIndex((output) => output.id === id);
    if (index < 0) outputs.push({ id, run, text, done });
    // A higher run means that the call was tried again, so its text starts afresh.
    else if (run > outputs[index].run) outputs[index] = { id, run, text, done };
    else if (run === outputs[index].run) outputs[index] = { id, run, text: outputs[index].text + text, done };
  }
  return {
    ...task,
    outputs: chunks.length ? outputs.slice(-KEPT) : task.outputs,
    progress: progress.length ? [...task.progress, ...progress].slice(-KEPT) : task.progress,
  };
}

/** The passages of a task's answer: what it streamed, then its outcome's summary unless that was streamed too. */
export function answerParts(task: LiveTask): { id: string; text: string; done: boolean }[] {
  const parts = task.outputs.filter((output) => output.text);
  const summary = task.outcome?.summary.trim();
  const streamed = parts.map((part) => part.text).join("");
  const isNew = summary && !streamed.replace(/\s+/g, "").endsWith(summary.replace(/\s+/g, ""));
  return isNew ? [...parts, { id: "summary", text: summary, done: true }] : parts;
}

/** A task's answer so far, as one text. */
export function answerOf(task: LiveTask): string {
  return answerParts(task)
    .map((part) => part.text)
    .join("\n\n");
}
