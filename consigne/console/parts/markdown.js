/** Model text as Markdown. The server parses it into a tree of elements, so no text is ever read as HTML. */

import { parseMarkdown } from "../api/http.js";
import { prose } from "../ui/blocks.js";
import { h } from "../ui/dom.js";

/** @import { Child } from "../ui/dom.js" */
/** @typedef {string | [string, Record<string, unknown>, ...any[]]} Parsed */

/** The server's limits for one request. A longer text is shown as it is. */
const MAX_CHARACTERS = 100_000;
const MAX_TEXTS = 1000;

/** @param {Parsed} parsed @returns {Child} */
function element(parsed) {
  if (typeof parsed === "string") return parsed;
  const [tag, attributes, ...children] = parsed;
  return h(tag, attributes, children.map(element));
}

/** The texts of one page, each under a key. A text that grows is shown as far as it has been parsed. */
export class MarkdownTexts {
  /** @type {Map<string, { text: string, elements: Child }>} */
  #parsed = new Map();

  /** Call it within the page's load. @param {Map<string, string>} texts By key, all that the page shows. */
  async update(texts) {
    for (const key of this.#parsed.keys()) if (!texts.has(key)) this.#parsed.delete(key);
    const changed = [...texts].filter(
      ([key, text]) => text.length <= MAX_CHARACTERS && text !== this.#parsed.get(key)?.text,
    );
    while (changed.length) {
      let room = MAX_CHARACTERS;
      const end = changed.findIndex(([, text], index) => (room -= text.length) < 0 || index === MAX_TEXTS);
      const batch = changed.splice(0, end < 0 ? changed.length : end);
      /** @type {Parsed[][]} */
      const trees = await parseMarkdown(batch.map(([, text]) => text));
      batch.forEach(([key, text], index) => this.#parsed.set(key, { text, elements: trees[index].map(element) }));
    }
  }

  /** @param {string} key @param {string} text */
  view(key, text) {
    const parsed = this.#parsed.get(key);
    const usable = parsed && text.length <= MAX_CHARACTERS && text.startsWith(parsed.text.trimEnd());
    return usable ? h(".markdown", { dir: "auto" }, parsed.elements) : prose(text);
  }
}
