/** What surrounds every page once signed in: navigation, the inbox's count and the state of the connection. */

import { query } from "./api/http.js";
import { Live } from "./api/live.js";
import { session, signOut, token } from "./api/session.js";
import { connect, connection } from "./api/socket.js";
import { INBOX_CHANGED } from "./pages/inbox.js";
import { INBOX_KINDS } from "./parts/wait-card.js";
import { card } from "./ui/blocks.js";
import { dialogView } from "./ui/dialog.js";
import { h } from "./ui/dom.js";
import { clearDrafts, draftsBelongTo } from "./ui/drafts.js";
import { moment, number, plural, words } from "./ui/format.js";
import { icon } from "./ui/icons.js";
import { noticeView } from "./ui/notice.js";
import { redrawing } from "./ui/screen.js";
import { listenForShortcuts } from "./ui/shortcuts.js";
import { switchTheme } from "./ui/theme.js";

/** @import { Child } from "./ui/dom.js" */

const STATUS = `query Status($kinds: [WaitKind!]) {
  viewer { subject role taskId }
  restoreHold { detectedAt evidence heldTasks pausedGoals }
  waits(kinds: $kinds, first: 20) { totalCount nodes { __typename } }
}`;

/** @param {import("schema").RestoreHold} hold */
const restoreBanner = ({ detectedAt, evidence, heldTasks, pausedGoals }) =>
  card(
    {
      key: "restored",
      tone: "attention",
      icon: "alert",
      label: [h("h2", "This database was restored"), h("small", moment(detectedAt))],
    },
    h(
      "p",
      `${evidence} Work done after the backup may be missing from it.`,
      heldTasks > 0 && ` A person is asked before each effect of ${plural(heldTasks, "earlier task")}.`,
      pausedGoals > 0 && ` It has paused ${plural(pausedGoals, "Goal")}.`,
    ),
    h(
      "p.quiet",
      "If nothing was lost, an operator can lift this with ",
      h("code", "consigne restored --nothing-lost"),
      ".",
    ),
  );

/** @param {AbortSignal} signal Aborts at sign-out. */
export function openShell(signal) {
  connect(signal);
  listenForShortcuts(signal);
  const variables = { kinds: INBOX_KINDS };
  const status = new Live(signal, async () => {
    const data = await query(STATUS, variables);
    draftsBelongTo(data.viewer.subject);
    return data;
  })
    .follow(INBOX_CHANGED, variables)
    .poll({ everyMs: 30_000 });

  function leave() {
    clearDrafts();
    signOut();
  }

  /** @param {Child} main */
  function view(main) {
    const { viewer, waits } = status.data ?? {};
    // A requester's inbox also lists what others are reviewing, which needs nothing from the requester.
    const reviews = waits?.nodes.filter((wait) => "__typename" in wait && wait.__typename === "ReviewWait");
    const toAnswer = (waits?.totalCount ?? 0) - (reviews?.length ?? 0);
    const area = /^#\/(chats|inbox|goals|usage)/.exec(location.hash)?.[1] ?? "tasks";
    /** @param {string} name @param {import("./ui/icons.js").IconName} symbol @param {Child} [count] */
    const link = (name, symbol, count) =>
      h(
        "a",
        { href: `#/${name}`, "aria-current": name === area && "page", "aria-keyshortcuts": name[0] },
        icon(symbol),
        words(name),
        count,
      );
    return [
      h(
        "header.sidebar",
        h("button.button.skip", { onclick: () => document.querySelector("main")?.focus() }, "Skip to the content"),
        h(
          "a.brand",
          { href: "#/", "aria-label": "Consigne" },
          h("img", { src: "console/icon.svg", alt: "" }),
          h("span", "Consigne"),
        ),
        h(
          "nav",
          { "aria-label": "Main" },
          link("tasks", "tasks"),
          link("chats", "chat"),
          link("inbox", "inbox", toAnswer > 0 && h("span.count", number(toAnswer))),
          !isRequester() && link("goals", "goal"),
          !isRequester() && link("usage", "chart"),
          !isRequester() && h("a.wide-only", { href: "graphql", target: "_blank" }, icon("code"), "GraphiQL"),
        ),
        h(
          ".account",
          h("p.wide-only", h("strong", viewer?.subject), h("small", viewer && words(viewer.role))),
          h(
            "button.icon-button",
            { onclick: switchTheme, "aria-label": "Switch between light and dark", title: "Light or dark" },
            icon("theme"),
          ),
          token() &&
            h("button.icon-button", { onclick: leave, "aria-label": "Sign out", title: "Sign out" }, icon("leave")),
        ),
      ),
      main,
      h(".offline", { role: "status" }, connection.lost && [icon("spinner"), "Offline. Reconnecting…"]),
      noticeView(),
      dialogView(),
    ];
  }

  /** What concerns every page, shown at its top. */
  const banners = () => [
    status.data?.restoreHold && restoreBanner(status.data.restoreHold),
    session.notice &&
      h(
        "p.problem",
        { role: "alert" },
        session.notice,
        h(
          "button.icon-button",
          { "aria-label": "Dismiss", onclick: redrawing(() => (session.notice = "")) },
          icon("close"),
        ),
      ),
  ];

  const canWrite = () => ["ADMIN", "MEMBER"].includes(status.data?.viewer.role ?? "");
  const isRequester = () => status.data?.viewer.role === "REQUESTER";
  const canCreate = () => (canWrite() || isRequester()) && !status.data?.viewer.taskId;
  /** A reviewer reads someone else's task, and cannot steer it. @param {{ owner: string }} task */
  function owns({ owner }) {
    const viewer = status.data?.viewer;
    return Boolean(viewer && (viewer.role === "ADMIN" || viewer.taskId || viewer.subject === owner));
  }
  return { view, banners, status, canWrite, canCreate, isRequester, owns };
}
