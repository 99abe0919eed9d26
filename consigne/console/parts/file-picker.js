/** A field that collects files over several choices or drops, and uploads them when its form is sent. */

import { upload } from "../api/http.js";
import { h } from "../ui/dom.js";
import { fieldBox } from "../ui/form.js";
import { bytes } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { clearProblems, Problem } from "../ui/problems.js";
import { redrawing } from "../ui/screen.js";

/** @import { Draft } from "../ui/drafts.js" */

/** Each file is uploaded once, so that a form that is sent again carries the same input. @type {WeakMap<File, string>} */
const uploadIds = new WeakMap();

/** @param {Draft} draft */
const namesIn = (draft) => draft.keep("files", () => ({ names: /** @type {string[]} */ ([]) }));

/** The files that were chosen before a reload, which the page can no longer read. @param {Draft} draft */
const lostFrom = (draft) => namesIn(draft).names.filter((name) => !draft.files.some((file) => file.name === name));

/** @param {Draft} draft */
export function filePicker(draft) {
  /** @param {string} name @param {File} [file] */
  const remove = (name, file) =>
    redrawing(({ currentTarget }) => {
      const { names } = namesIn(draft);
      draft.files = draft.files.filter((each) => each !== file);
      if (names.includes(name)) names.splice(names.indexOf(name), 1); // Another file may have the same name.
      draft.save();
      clearProblems(currentTarget.form, currentTarget);
    });
  const onchange = redrawing(({ target }) => {
    draft.files.push(...target.files);
    namesIn(draft).names = [...lostFrom(draft), ...draft.files.map(({ name }) => name)];
    draft.save();
    target.value = "";
  });
  /** @param {string} name @param {File} [file] */
  const chip = (name, file) =>
    h(
      "span.file",
      icon(file ? "file" : "alert"),
      h("bdi", name),
      h("small", file ? bytes(file.size) : "Add it again"),
      h(
        "button.icon-button",
        { type: "button", "aria-label": `Remove ${name}`, onclick: remove(name, file) },
        icon("close"),
      ),
    );
  const chips = [...draft.files.map((file) => chip(file.name, file)), ...lostFrom(draft).map((name) => chip(name))];
  return fieldBox(
    { key: "files", "data-path": "files" },
    h(
      "label.drop-zone",
      icon("plus"),
      "Add files, or drop them here",
      h("input", { type: "file", multiple: true, onchange }),
    ),
    chips.length > 0 && h(".chips", chips),
  );
}

/** @param {string} name @param {string} cause */
const fileProblem = (name, cause) => new Problem(`“${name}” ${cause}`, { field: "files" });

/** A browser reports a file that it cannot read as a network error, so it is tried first. @param {File} file */
async function checkReadable(file) {
  try {
    await (file.size ? file.slice(0, 1) : file).arrayBuffer();
  } catch {
    const advice = "If it is a folder, add the files in it. If it has been moved or changed, add it again.";
    throw fileProblem(file.name, `cannot be read. ${advice}`);
  }
}

/**
 * @param {Draft} draft @param {import("../ui/form.js").Sending} sending
 * @returns {Promise<import("schema").FileInput[]>}
 */
export async function uploadFiles(draft, { signal, progress }) {
  const [lost] = lostFrom(draft);
  if (lost) throw fileProblem(lost, "was chosen before the page was reloaded. Add it again, or remove it.");
  const pending = draft.files.filter((file) => !uploadIds.has(file));
  await Promise.all(pending.map(checkReadable));
  const total = pending.reduce((sum, { size }) => sum + size, 0);
  let done = 0;
  for (const file of pending) {
    const report = (/** @type {number} */ sent) =>
      progress(`Uploading ${file.name}: ${bytes(done + sent)} of ${bytes(total)}`, (done + sent) / (total || 1));
    report(0);
    try {
      uploadIds.set(file, await upload(file, signal, report));
    } catch (error) {
      signal.throwIfAborted();
      throw fileProblem(file.name, `(${bytes(file.size)}) was not uploaded. ${/** @type {Error} */ (error).message}`);
    }
    done += file.size;
  }
  signal.throwIfAborted();
  progress(null); // What follows can no longer be cancelled.
  return draft.files.map((file) => ({ name: file.name, mediaType: file.type || null, uploadId: uploadIds.get(file) }));
}
