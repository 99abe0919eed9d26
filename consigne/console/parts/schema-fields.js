/** Fields for a value that a JSON Schema describes. What has no simple field is typed as JSON; the server validates. */

import { parseJson } from "../api/json.js";
import { h } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { field, input, select, textarea, textOf } from "../ui/form.js";

/** @typedef {Record<string, any>} Schema */

/** Follows a reference, and looks through "or null". @param {Schema} schema @param {Schema} root @returns {Schema} */
function plain(schema, root) {
  const { $ref, anyOf, ...own } = schema;
  const options = anyOf?.filter((/** @type {Schema} */ option) => option.type !== "null");
  if ($ref) return { ...root.$defs?.[$ref.split("/").pop()], title: undefined, ...own };
  return options?.length === 1 ? { ...plain(options[0], root), ...own } : schema;
}

/** One field for each property of an object, or else one for the whole value. @param {Schema} root @param {string} label */
function parts(root, label) {
  const schema = plain(root, root);
  if (!schema.properties) return [{ property: null, name: label, label, schema, required: false }];
  return Object.entries(schema.properties).map(([property, part]) => ({
    property,
    name: `${label}.${property}`,
    label: part.title ?? words(property),
    schema: plain(part, root),
    required: Boolean(schema.required?.includes(property)),
  }));
}

/** @param {Schema} schema @returns {unknown[] | undefined} */
const choicesOf = (schema) => schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);

/** @param {unknown} choice */
const labelOf = (choice) => (choice === true ? "Yes" : choice === false ? "No" : String(choice));

/** @param {string} label @param {Schema} root @param {{ value?: any, required?: boolean }} [options] */
export function schemaFields(label, root, { value: whole, required: needed = false } = {}) {
  const fields = parts(root, label).map((part) => {
    const { name, schema, property } = part;
    const value = (property === null ? whole : whole?.[property]) ?? undefined;
    const required = needed && (property === null || part.required);
    const choices = choicesOf(schema);
    const placeholder =
      schema.default == null ? null : schema.type === "string" ? schema.default : JSON.stringify(schema.default);
    let control;
    if (choices) {
      const options = choices.map((choice) => [JSON.stringify(choice), labelOf(choice)]);
      control = select(
        name,
        [["", required ? "Choose…" : placeholder ? `Default (${labelOf(schema.default)})` : "Not set"], ...options],
        {
          required,
          value: JSON.stringify(value),
        },
      );
    } else if (schema.type === "string") {
      control = textarea(name, { required, value, placeholder, rows: 1, "data-line": true });
    } else if (schema.type === "integer" || schema.type === "number") {
      control = input(name, {
        required,
        value: JSON.stringify(value),
        placeholder,
        type: "number",
        step: schema.type === "integer" ? 1 : "any",
      });
    } else {
      control = textarea(name, {
        required,
        value: JSON.stringify(value),
        placeholder: placeholder ?? "JSON",
        class: "code",
        rows: 1,
      });
    }
    return field(part.label, control, schema.description);
  });
  return h(".columns.wide", fields);
}

/** The value typed into `schemaFields`; undefined if it was left blank. @param {FormData} data @param {string} label @param {Schema} root */
export function schemaValue(data, label, root) {
  const entries = parts(root, label).map((part) => {
    const text = textOf(data, part.name) ?? undefined;
    if (text === undefined || (part.schema.type === "string" && !part.schema.enum)) return [part.property, text];
    if (part.schema.type === "number" || part.schema.type === "integer") {
      return [part.property, /^-?\d+$/.test(text) ? parseJson(String(BigInt(text))) : Number(text)];
    }
    try {
      return [part.property, parseJson(text)];
    } catch (error) {
      throw new Error(`${part.label} is not valid JSON: ${/** @type {Error} */ (error).message}`);
    }
  });
  return entries[0]?.[0] === null ? entries[0][1] : Object.fromEntries(entries);
}
