/** Starts the console: takes the token from a sign-in link, and shows the page that the address names. */

import { accepts } from "./api/http.js";
import { signIn, session, token, tokenInLink } from "./api/session.js";
import { chatPage } from "./pages/chat/page.js";
import { chatsPage } from "./pages/chats.js";
import { goalPage } from "./pages/goal.js";
import { goalsPage } from "./pages/goals.js";
import { inboxPage } from "./pages/inbox.js";
import { newTaskPage } from "./pages/new-task.js";
import { signInPage } from "./pages/sign-in.js";
import { taskPage } from "./pages/task/page.js";
import { tasksPage } from "./pages/tasks.js";
import { usagePage } from "./pages/usage.js";
import { openShell } from "./shell.js";
import { empty } from "./ui/blocks.js";
import { forgetDialog } from "./ui/dialog.js";
import { h } from "./ui/dom.js";
import { mount, redraw } from "./ui/screen.js";
import { applyTheme } from "./ui/theme.js";

/**
 * @typedef {{ title: () => string, view: () => import("./ui/dom.js").Child }} Page
 * @typedef {{ signal: AbortSignal, id: string, search: URLSearchParams, shell: ReturnType<typeof openShell> }} Visit
 */

/** @type {[RegExp, (visit: Visit) => Page][]} */
const ROUTES = [
  [/^\/?(?:tasks)?$/, tasksPage],
  [/^\/new$/, newTaskPage],
  [/^\/tasks\/([^/]+)$/, taskPage],
  [/^\/tasks\/([^/]+)\/replace$/, newTaskPage],
  [/^\/chats$/, chatsPage],
  [/^\/chats\/open$/, chatPage],
  [/^\/inbox$/, inboxPage],
  [/^\/goals$/, goalsPage],
  [/^\/goals\/([^/]+)$/, goalPage],
  [/^\/usage$/, usagePage],
];

/** @returns {Page} */
const missingPage = () => ({
  title: () => "Not found",
  view: () => empty("alert", "There is no such page", h("a", { href: "#/" }, "Go to the tasks")),
});

let signedIn = new AbortController();
let visiting = new AbortController();
/** @type {ReturnType<typeof openShell> | null} */
let shell = null;
let page = missingPage();
let visits = 0;

function startSession() {
  signedIn.abort();
  signedIn = new AbortController();
  shell = token() || session.byCookie ? openShell(signedIn.signal) : null;
  navigate();
}

/** The page says whether the application has a sign-in of its own, whose cookie may let this browser in. */
async function tryCookie() {
  if (token() || !document.querySelector("meta[name=own-sign-in]")) return;
  session.byCookie = await accepts(null).catch(() => false);
}

/** Signs in with the token in the address. One that no longer works does not end a session that does. */
function followSignInLink() {
  const linked = tokenInLink(location.hash);
  if (!linked) return false;
  history.replaceState(null, "", "#/");
  if (!token() || linked === token()) signIn(linked);
  else {
    startSession();
    switchTo(linked);
  }
  return true;
}

/** @param {string} linked */
async function switchTo(linked) {
  if (await accepts(linked).catch(() => false)) return signIn(linked);
  if (token()) session.notice = "That sign-in link did not work, so you are still signed in as before.";
  redraw();
}

function navigate() {
  if (followSignInLink()) return;
  forgetDialog();
  visiting.abort();
  visiting = new AbortController();
  visits += 1;
  const [path, search] = location.hash.slice(1).split("?");
  const [pattern, open] = ROUTES.find(([pattern]) => pattern.test(path)) ?? [/^/, missingPage];
  const id = pattern.exec(path)?.[1] ?? "";
  page = shell ? open({ signal: visiting.signal, id, search: new URLSearchParams(search), shell }) : signInPage();
  redraw();
}

/** Puts the keyboard, and a screen reader, at the start of a new page. @param {HTMLElement} main */
function arrive(main) {
  scrollTo(0, 0);
  if (main.querySelector("[autofocus]")) /** @type {HTMLElement} */ (main.querySelector("[autofocus]")).focus();
  else main.focus({ preventScroll: true });
}

applyTheme();
session.addEventListener("change", startSession);
addEventListener("hashchange", navigate);
history.scrollRestoration = "manual"; // Lists find their own place, once they have loaded.
if (!followSignInLink()) {
  await tryCookie();
  startSession();
}
mount(() => {
  const title = `${page.title()} · Consigne`;
  if (document.title !== title) document.title = title;
  const main = h("main", { key: visits, tabindex: -1, mounted: arrive }, shell?.banners(), page.view());
  return shell ? shell.view(main) : main;
});
