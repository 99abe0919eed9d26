/** Where the person was in a list, so that coming back to it shows the same rows. */

import { drawing } from "./screen.js";

/** By address. @type {Map<string, { top: number, rows: number }>} */
const places = new Map();

/** How many rows the list at this address had when it was last seen. */
export const rowsShownBefore = () => places.get(location.hash)?.rows;

/**
 * Scrolls back once the list has loaded, and from then on notes where the person is.
 * @param {AbortSignal} signal @param {() => unknown[] | undefined} rows Undefined while it loads.
 */
export function keepPlace(signal, rows) {
  let address = "";
  function note() {
    // The address changes a moment before the page does.
    if (address === location.hash) places.set(address, { top: scrollY, rows: rows()?.length ?? 0 });
  }
  function drawn() {
    if (!rows()) return;
    if (!address) scrollTo(0, places.get(location.hash)?.top ?? 0);
    note(); // The list can grow without being scrolled.
    address = location.hash;
  }
  drawing.addEventListener("drawn", drawn, { signal });
  addEventListener("scroll", note, { signal });
  addEventListener("click", note, { signal }); // A scroll's event can come after the click that leaves the page.
}
