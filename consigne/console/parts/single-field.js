/** The control for one value of a JSON Schema: text, a number, a date or a choice. A value of no stated type is JSON. */

import { parseJson } from "../api/json.js";
import { field, input, select, textarea } from "../ui/form.js";
import { ZONE } from "../ui/format.js";
import { Problem } from "../ui/problems.js";

/** @import { Fields, Part, Schema } from "./schema-fields.js" */
/** @import { Child, Props } from "../ui/dom.js" */

/**
 * @typedef {object} Editor
 * @property {(name: string, props: Props) => Child} control
 * @property {(value: any) => string} [show] Default: the value is the text.
 * @property {(text: string) => unknown} [parse]
 * @property {string} [unparsable] What to say if `parse` throws.
 * @property {string} [hint]
 */

/** @param {Props} fixed @returns {Editor["control"]} */
const inputWith = (fixed) => (name, props) => input(name, { ...props, ...fixed });

/** @param {string} text */
const trimmed = (text) => text.trim();

/** A moment as the wall clock here shows it, in the short form that the control gives back. @param {string} moment */
function localTime(moment) {
  const date = new Date(moment);
  if (Number.isNaN(date.getTime())) return "";
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace(/:00$/, "");
}

/** Adds this zone's offset, so that the agent gets both the moment and the hour that was typed. @param {string} text */
function withOffset(text) {
  const minutes = -new Date(text).getTimezoneOffset();
  const offset = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
  return `${text.length === 16 ? `${text}:00` : text}${minutes < 0 ? "-" : "+"}${offset}`;
}

/** A number box accepts forms that JSON does not, such as `007` and `.5`. @param {string} text */
const exactNumber = (text) =>
  parseJson(text.replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, (_, sign) => `${sign}0.`));

/** A decimal is sent as text, so that it keeps every digit. @param {string} text */
function decimalText(text) {
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text.trim())) throw new SyntaxError();
  return text.trim();
}

/** @type {Record<string, Editor>} */
const FORMATS = {
  date: { control: inputWith({ type: "date" }) },
  time: { control: inputWith({ type: "time", step: 1 }) },
  "date-time": {
    control: inputWith({ type: "datetime-local", step: 1 }),
    show: localTime,
    parse: withOffset,
    hint: `In ${ZONE} time.`,
  },
  // A phone's decimal keypad has no minus sign, and in many countries no point.
  decimal: {
    control: inputWith({}),
    show: asText,
    parse: decimalText,
    hint: "Such as 1200.50.",
    unparsable: "Write a number with a point before its decimals, and with no commas or spaces.",
  },
  duration: { control: inputWith({}), parse: trimmed, hint: "Such as 01:30:00, or P3D for three days." },
  email: { control: inputWith({ inputmode: "email" }), parse: trimmed },
  uri: { control: inputWith({ type: "url" }) },
  uuid: { control: inputWith({}), parse: trimmed },
  password: { control: inputWith({ type: "password" }) },
};

/** @param {unknown} value */
function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** @param {unknown} choice */
const labelOf = (choice) => (choice === true ? "Yes" : choice === false ? "No" : asText(choice));

/** @param {Schema} schema @returns {Editor} */
function editorOf(schema) {
  const asJson = { show: (/** @type {unknown} */ value) => JSON.stringify(value), parse: parseJson };
  /** @type {unknown[] | undefined} */
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);
  if (choices) {
    const options = choices.map((choice) => [JSON.stringify(choice), labelOf(choice)]);
    /** @type {Editor["control"]} */
    const control = (name, { placeholder, ...props }) => {
      const blank = props.required ? "Choose…" : placeholder ? `Default (${placeholder})` : "Not set";
      return select(name, [["", blank], ...options], props);
    };
    return { ...asJson, control };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    const control = inputWith({ type: "number", step, min: schema.minimum, max: schema.maximum });
    return { ...asJson, control, parse: exactNumber };
  }
  if (schema.type === "string") {
    return (
      FORMATS[schema.format] ?? { control: (name, props) => textarea(name, { ...props, rows: 1, "data-line": true }) }
    );
  }
  return {
    ...asJson,
    control: (name, props) => textarea(name, { ...props, class: "code", rows: 1 }),
    hint: 'Any JSON value, such as 12, "text" or {"name": "Ada"}.',
  };
}

/** @param {Part} part @returns {Fields} */
export function singleField({ schema, name, path, label, value, required, nullable }) {
  if ("const" in schema) return { view: null, read: () => schema.const };
  if (schema.type === "null") return { view: null, read: () => null };
  const { control, show = String, parse = String, hint, unparsable } = editorOf(schema);
  const isAnyJson = !schema.type && !schema.enum;
  const shown = value === undefined || (value === null && !isAnyJson) ? "" : show(value);
  const placeholder = schema.default == null ? null : labelOf(schema.default);
  const props = { required: required && !nullable && !isAnyJson && value !== "", value: shown, placeholder };
  /** @param {FormData} data */
  function read(data) {
    const text = String(data.get(name) ?? "");
    if (value != null && text === shown) return value; // The control may omit a part, such as microseconds.
    if (!text.trim() && props.required) throw new Problem("Fill in this field.", { field: name });
    if (!text.trim()) return undefined;
    try {
      return parse(text);
    } catch {
      throw new Problem(unparsable ?? "This is not valid JSON. Text needs double quotes around it.", { field: name });
    }
  }
  const hints = [schema.description, hint].filter(Boolean).join(" ");
  return { view: field(label, control(name, props), hints, { key: name, "data-path": path }), read };
}
