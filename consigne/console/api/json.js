/** JSON whose numbers keep every digit, so that what a person approves or sends again is what was there. */

/** @param {string} number */
const significantDigits = (number) => number.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");

/** A number that JavaScript would round becomes an object that `JSON.stringify` writes back as it came. */
function keepDigits(/** @type {string} */ _, /** @type {unknown} */ value, { source } = { source: "" }) {
  if (typeof value !== "number") return value;
  const rounded =
    (Number.isInteger(value) && !Number.isSafeInteger(value)) ||
    significantDigits(source) !== significantDigits(String(value));
  return rounded ? /** @type {any} */ (JSON).rawJSON(source) : value;
}

/** @param {string} text */
export const parseJson = (text) => JSON.parse(text, keepDigits);

/** Whether `parseJson` kept the value as its digits. @param {unknown} value @returns {boolean} */
export const isLongNumber = (value) => /** @type {any} */ (JSON).isRawJSON(value);

/** @param {unknown} a @param {unknown} b */
export const sameJson = (a, b) => JSON.stringify(a) === JSON.stringify(b);
