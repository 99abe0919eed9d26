/** Adds streamed chunks to the outputs that a page shows. */

/** @import { Output, OutputChunk } from "schema" */

/**
 * A chunk of a later run replaces the text, because its call was tried again. A chunk of an earlier run is ignored.
 * @param {Pick<Output, "run" | "text" | "done">} output @param {OutputChunk} chunk
 */
export function appendChunk(output, { run, text, done }) {
  if (run >= output.run) Object.assign(output, { run, done, text: run > output.run ? text : output.text + text });
}
