/** Fields for a value that a JSON Schema describes: objects, lists and unions, down to single controls. */

import { isLongNumber } from "../api/json.js";
import { h } from "../ui/dom.js";
import { field, fieldBox, input, select } from "../ui/form.js";
import { words } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { Problem } from "../ui/problems.js";
import { redrawing } from "../ui/screen.js";
import { singleField } from "./single-field.js";

/**
 * @typedef {Record<string, any>} Schema
 * @typedef {{ view: import("../ui/dom.js").Child, read: (data: FormData) => unknown }} Fields
 *   `read` gives undefined for a value that was left out.
 *
 * @typedef {object} Part One value within the form's value, such as a property of an object or an item of a list.
 * @property {Schema} schema
 * @property {string} name Names its controls. It stays the same when a row above it is removed.
 * @property {string} path Where it is in the value that is sent, which is how a refusal names it.
 * @property {string} label
 * @property {any} value What it starts with.
 * @property {boolean} required
 * @property {boolean} [nullable]
 *
 * @typedef {{ root: Schema, draft: import("../ui/drafts.js").Draft }} Whole What all the parts of one value share.
 */

/**
 * Call it at each drawing, and again to read the form.
 * @param {Whole["draft"]} draft Holds the rows of its lists.
 * @param {Schema} schema
 * @param {{ name: string, path?: string, label: string, value?: unknown, required?: boolean }} options
 *   `path` is the argument's name in the mutation, if that is not `name`.
 */
export function schemaFields(draft, schema, { name, path = name, label, value, required = true }) {
  const part = { schema, name, path, label, value: value ?? undefined, required };
  return fieldsOf({ root: schema, draft }, part, true);
}

/**
 * Follows `$ref`, and turns "X or null" into X with `nullable` set. A union's other members go in `options`.
 * @param {Schema} schema @param {Schema} root @returns {Schema}
 */
function resolved(schema, root) {
  const { $ref, anyOf, oneOf, ...own } = schema;
  if ($ref) return { ...resolved(root.$defs?.[$ref.split("/").pop()] ?? {}, root), ...own };
  /** @type {Schema[] | undefined} */
  const all = anyOf ?? oneOf ?? (Array.isArray(own.type) ? own.type.map((type) => ({ type })) : undefined);
  if (!all) return own;
  const options = all.filter(({ type }) => type !== "null").map((option) => resolved(option, root));
  const nullable = options.length < all.length;
  const types = options.map(({ type }) => type);
  // The server describes a Decimal as a number or a string in the format "decimal". Only the string keeps every digit.
  if (String(types) === "number,string" && options[1].format === "decimal")
    return { ...own, nullable, type: "string", format: "decimal" };
  if (options.length === 1) return { ...options[0], ...own, type: types[0], nullable };
  return { ...own, nullable, type: undefined, options };
}

/** @param {Whole} whole @param {Part} given @param {boolean} [outermost] @returns {Fields} */
function fieldsOf(whole, given, outermost = false) {
  const schema = resolved(given.schema, whole.root);
  const part = { ...given, schema, nullable: given.nullable ?? schema.nullable };
  const fields = byShape(whole, part, outermost);
  const blank = part.nullable && (part.required || part.value !== undefined) ? null : undefined;
  /** @param {FormData} data */
  function read(data) {
    // Controls cannot hold every value exactly: a text box turns "\r\n" into "\n", and a blank one may be "" or null.
    if (part.value !== undefined && !isEdited(whole, part)) return part.value;
    const value = fields.read(data);
    return value === undefined ? blank : value;
  }
  return { view: fields.view, read };
}

/** Whether the person has changed any control or row of the part. @param {Whole} whole @param {Part} part */
const isEdited = ({ draft }, part) =>
  Object.keys({ ...draft.values, ...changedRows(draft) }).some((name) => `${name}.`.startsWith(`${part.name}.`));

/**
 * By a part's name, its rows, if the person has added or removed any. Otherwise its rows follow its value.
 * @param {Whole["draft"]} draft @returns {Record<string, { numbers: number[], next: number }>}
 */
const changedRows = (draft) => draft.keep("changed rows", () => ({}));

/** @param {Whole} whole @param {Part} part @param {boolean} outermost @returns {Fields} */
function byShape(whole, part, outermost) {
  const { schema } = part;
  if (schema.properties || schema.prefixItems || schema.options) {
    if (part.nullable || !(part.required || outermost)) return optionalFields(whole, part);
    return schema.options ? unionFields(whole, part) : recordFields(whole, part, outermost);
  }
  if (schema.type === "array") return listFields(whole, part);
  if (schema.type === "object") return mapFields(whole, part);
  return singleField(part);
}

/** @param {Part} part @param {import("../ui/dom.js").Child[]} body */
const group = ({ name, path, label, schema }, ...body) =>
  fieldBox(
    { key: name, class: "field group", "data-path": path, role: "group", "aria-label": label },
    h("span.legend", label),
    schema.description && h("small", schema.description),
    body,
  );

/** An object with named properties, or a tuple. @param {Whole} whole @param {Part} part @param {boolean} outermost */
function recordFields(whole, part, outermost) {
  const { properties, prefixItems, required = [] } = part.schema;
  const members = Object.entries(properties ?? prefixItems).map(([key, schema]) => {
    const fields = fieldsOf(whole, {
      schema,
      name: `${part.name}.${key}`,
      path: `${part.path}.${key}`,
      label: schema.title ?? (properties ? words(key) : `${part.label} ${Number(key) + 1}`),
      value: part.value?.[key],
      required: !properties || required.includes(key),
    });
    return { key, ...fields };
  });
  const columns = h(
    ".columns.wide",
    members.map(({ view }) => view),
  );
  /** @param {FormData} data */
  function read(data) {
    const entries = members.map(({ key, read }) => [key, read(data)]);
    return properties ? { ...part.value, ...Object.fromEntries(entries) } : entries.map(([, value]) => value);
  }
  return { view: outermost ? fieldBox({ "data-path": part.path }, columns) : group(part, columns), read };
}

/**
 * Rows that a person adds and removes. Each keeps its number for good. An initial row's is its index in the value.
 * @param {Whole} whole @param {Part} part @param {number} count How many it starts with.
 */
function rowsOf({ draft }, part, count) {
  const changed = changedRows(draft);
  const rows = changed[part.name] ?? { numbers: [...Array(count).keys()], next: count };
  /** @param {() => unknown} change */
  const changing = (change) =>
    redrawing(() => {
      change();
      changed[part.name] = rows;
      draft.save();
    });
  return {
    numbers: rows.numbers,
    addButton: h(
      "button.text-button",
      { type: "button", onclick: changing(() => rows.numbers.push(rows.next++)) },
      `Add ${part.schema.type === "array" || !(part.schema.properties || part.schema.options) ? "to " : ""}${part.label}`,
    ),
    /** @param {number} index @param {string} label @param {import("../ui/dom.js").Child} view */
    row: (index, label, view) =>
      h(
        ".removable",
        { key: rows.numbers[index] },
        view,
        h(
          "button.icon-button",
          { type: "button", "aria-label": `Remove ${label}`, onclick: changing(() => rows.numbers.splice(index, 1)) },
          icon("close"),
        ),
      ),
  };
}

/**
 * An optional group, drawn only once the person adds it. This also keeps a recursive type from being drawn for ever.
 * @param {Whole} whole @param {Part} part @returns {Fields}
 */
function optionalFields(whole, part) {
  const rows = rowsOf(whole, part, part.value == null ? 0 : 1);
  if (!rows.numbers.length)
    return { view: fieldBox({ key: part.name, class: "field whole-row" }, rows.addButton), read: () => undefined };
  const { view, read } = fieldsOf(whole, { ...part, required: true, nullable: false });
  return { view: rows.row(0, part.label, view), read };
}

/** What an empty list or map is sent as. @param {Part} part @param {unknown} empty */
function whenEmpty({ required, nullable, value, schema }, empty) {
  const start = value ?? schema.default;
  return start != null || (required && !nullable) ? empty : undefined;
}

/** @param {Whole} whole @param {Part} part @returns {Fields} */
function listFields(whole, part) {
  const { items = {}, minItems = 0, maxItems = Infinity } = part.schema;
  const start = part.value ?? part.schema.default ?? [];
  const rows = rowsOf(whole, part, start.length || (part.required && !part.nullable ? minItems : 0));
  const members = rows.numbers.map((number, index) => {
    const label = `${part.label} ${index + 1}`;
    const [name, path] = [`${part.name}.${number}`, `${part.path}.${index}`];
    const { view, read } = fieldsOf(whole, { schema: items, name, path, label, value: start[number], required: true });
    return { view: rows.row(index, label, view), read };
  });
  return {
    view: group(
      part,
      members.map(({ view }) => view),
      members.length < maxItems && rows.addButton,
    ),
    read: (data) => (members.length ? members.map(({ read }) => read(data)) : whenEmpty(part, [])),
  };
}

/** An object whose keys the person chooses. @param {Whole} whole @param {Part} part @returns {Fields} */
function mapFields(whole, part) {
  const { additionalProperties: values } = part.schema;
  const start = Object.entries(part.value ?? part.schema.default ?? {});
  const rows = rowsOf(whole, part, start.length);
  const members = rows.numbers.map((number, index) => {
    const [name, label] = [`${part.name}.#${number}`, `${part.label} ${index + 1}`];
    const [key, value] = start[number] ?? [];
    const path = `${part.path}.${whole.draft.values[`${name}.key`] ?? key}`;
    const schema = typeof values === "object" ? values : {};
    const { view, read } = fieldsOf(whole, { schema, name, path, label: `${label}: value`, value, required: true });
    const keyField = field(`${label}: name`, input(`${name}.key`, { required: true, value: key }));
    return { view: rows.row(index, label, h(".columns", keyField, view)), name, read };
  });
  /** @param {FormData} data */
  function read(data) {
    const entries = new Map();
    for (const { name, read } of members) {
      const key = data.get(`${name}.key`);
      if (entries.has(key)) throw new Problem(`“${key}” is there twice.`, { field: `${name}.key` });
      entries.set(key, read(data));
    }
    return entries.size ? Object.fromEntries(entries) : whenEmpty(part, {});
  }
  const views = members.map(({ view }) => view);
  return { view: group(part, views, rows.addButton), read };
}

/** @type {Record<string, string>} */
const TYPE_NAMES = { string: "Text", integer: "Whole number", boolean: "Yes or no", array: "List", object: "Group" };

/** Whether a value looks like that option of a union. @param {any} value @param {Schema} option @returns {boolean} */
function looksLike(value, option) {
  const { type, properties = {}, required = [] } = option;
  if ("const" in option) return value === option.const;
  if (option.enum) return option.enum.includes(value);
  if (option.options) return option.options.some((/** @type {Schema} */ inner) => looksLike(value, inner));
  if (isLongNumber(value)) return type === "integer" || type === "number";
  if (type === "array") return Array.isArray(value);
  if (type === "integer") return Number.isInteger(value);
  if (type !== "object") return typeof value === type;
  const fixed = Object.entries(properties).filter(([, property]) => "const" in property);
  return (
    value?.constructor === Object &&
    required.every((/** @type {string} */ key) => key in value) &&
    fixed.every(([key, property]) => value[key] === property.const)
  );
}

/** A choice of type, then that type's fields. @param {Whole} whole @param {Part} part @returns {Fields} */
function unionFields(whole, part) {
  /** @type {Schema[]} */
  const options = part.schema.options;
  const name = `${part.name}.#kind`;
  const first = options.findIndex((option) => looksLike(part.value, option));
  const chosen = Number(whole.draft.values[name] ?? Math.max(first, 0));
  const labels = options.map(({ title, type }) => title ?? TYPE_NAMES[type] ?? words(type ?? "other"));
  const value = chosen === first ? part.value : undefined;
  const option = { ...part, schema: options[chosen], name: `${part.name}.#${chosen}`, label: labels[chosen], value };
  const { view, read } = fieldsOf(whole, option, true);
  const choices = labels.map((label, index) => [String(index), label]);
  const kind = select(name, choices, { value: String(chosen), "aria-label": `Kind of ${part.label}` });
  return { view: group(part, kind, h("div", { key: chosen }, view)), read };
}
