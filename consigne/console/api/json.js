/** JSON whose big integers keep every digit, so that what a person approves or sends again is what was there. */

/** Such an integer becomes an object that `JSON.stringify` writes back as it came. */
function keepDigits(/** @type {string} */ _, /** @type {unknown} */ value, { source } = { source: "" }) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? /** @type {any} */ (JSON).rawJSON(source) : value;
}

/** @param {string} text */
export const parseJson = (text) => JSON.parse(text, keepDigits);
