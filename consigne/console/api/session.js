/** The token that this browser signs in with. GraphiQL reads it from the same place. */

const KEY = "consigne.token";

/**
 * Dispatches "change" when the token does, in this tab or another.
 * `byCookie`: there is no token, and the application's own sign-in lets this browser in.
 */
export const session = Object.assign(new EventTarget(), { notice: "", byCookie: false });
addEventListener("storage", ({ key }) => key === KEY && session.dispatchEvent(new Event("change")));

export const token = () => localStorage.getItem(KEY);

/** @param {string} value */
export function signIn(value) {
  localStorage.setItem(KEY, value);
  session.notice = "";
  session.dispatchEvent(new Event("change"));
}

/** @param {string} [notice] Why, if the user did not ask for it. */
export function signOut(notice = "") {
  localStorage.removeItem(KEY);
  session.byCookie = false;
  session.notice = notice;
  session.dispatchEvent(new Event("change"));
}

/** The token in a sign-in link, or in its fragment alone. @param {string} link */
export const tokenInLink = (link) => new URLSearchParams(link.split("#")[1]).get("token");
