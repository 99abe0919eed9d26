/** The task list. Its filters live in the address, so that a view can be bookmarked. */

import { query } from "../api/http.js";
import { Live } from "../api/live.js";
import { openBulk } from "../parts/bulk.js";
import { lastList, liveTasks, taskRows, tasksPath } from "../parts/task-list.js";
import { empty, heading, loaded } from "../ui/blocks.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, select } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { keepPlace, rowsShownBefore } from "../ui/place.js";
import { redraw } from "../ui/screen.js";

/** @type {Record<string, [string, import("schema").TaskState[] | null]>} */
const VIEWS = {
  "": ["All", null],
  running: ["Running", ["QUEUED", "RUNNING", "STOPPING"]],
  waiting: ["Waiting", ["WAITING", "PAUSED"]],
  completed: ["Completed", ["COMPLETED"]],
  failed: ["Failed", ["FAILED"]],
  stopped: ["Stopped", ["CANCELLED", "REPLACED"]],
};

const MORE_FILTERS = [
  ["label", "Label", "text"],
  ["owner", "Owner", "text"],
  ["version", "Agent version", "text"],
  ["failureCode", "Failure code", "text"],
  ["from", "Created from", "date"],
  ["to", "Created until", "date"],
];

const TYPING_MS = 150;

/** @param {import("../main.js").Visit} visit @returns {import("../main.js").Page} */
export function tasksPage({ signal, search, shell }) {
  if (!search.size) history.replaceState(null, "", "#/tasks"); // The list has one address, which its place is kept under.
  const agents = new Live(signal, async () => (await query("{ agents { name } }")).agents);
  let filtered = new AbortController();
  let timer = 0;
  /** @param {string} name */
  const given = (name) => search.get(name)?.trim() || null;
  /** The start of a local day, or of a later one. @param {string} name @param {number} daysLater */
  function dayStart(name, daysLater) {
    const start = new Date(`${given(name)}T00:00`);
    start.setDate(start.getDate() + daysLater);
    return start.getFullYear() < 10_000 ? start.toJSON() : null;
  }
  const conditions = () => ({
    states: VIEWS[search.get("state") ?? ""]?.[1] ?? null,
    agent: given("agent"),
    text: given("text"),
    labels: given("label") ? [String(given("label"))] : null,
    owner: given("owner"),
    version: given("version"),
    failureCode: given("failureCode"),
    createdAfter: dayStart("from", 0),
    createdBefore: dayStart("to", 1),
  });
  const filter = () => ({ ...conditions(), rootsOnly: !search.has("children") });
  const open = () => liveTasks(AbortSignal.any([signal, filtered.signal]), filter(), rowsShownBefore());
  const startsUnfolded = MORE_FILTERS.some(([name]) => search.has(name));
  let tasks = open();
  lastList.search = String(search);
  keepPlace(signal, () => tasks.data?.nodes);

  /** @param {HTMLFormElement} form */
  function apply(form) {
    if (signal.aborted) return;
    search = new URLSearchParams(/** @type {string[][]} */ ([...new FormData(form)].filter(([, value]) => value)));
    lastList.search = String(search);
    history.replaceState(null, "", tasksPath());
    filtered.abort();
    filtered = new AbortController();
    tasks = Object.assign(open(), { data: tasks.data }); // The old rows stay until the new ones come.
    redraw();
  }

  /** @param {Event} event */
  function changed(event) {
    event.preventDefault();
    clearTimeout(timer);
    timer = setTimeout(apply, TYPING_MS, event.currentTarget);
  }

  const filters = () =>
    h(
      "form.filters",
      { role: "search", oninput: changed, onsubmit: changed },
      h(
        ".segments",
        { role: "radiogroup", "aria-label": "State" },
        Object.entries(VIEWS).map(([value, [label]]) =>
          h(
            "label",
            h("input", { type: "radio", name: "state", value, checked: value === (search.get("state") ?? "") }),
            label,
          ),
        ),
      ),
      input("text", {
        type: "search",
        placeholder: "Search",
        "aria-label": "Search",
        "aria-keyshortcuts": "/",
        value: search.get("text"),
      }),
      select("agent", [["", "All agents"], ...(agents.data ?? []).map(({ name }) => [name])], {
        "aria-label": "Agent",
        value: search.get("agent"),
      }),
      checkbox("children", "Delegated too", { checked: search.has("children") }),
      h(
        "details.folded",
        { open: startsUnfolded },
        h("summary", icon("chevron"), "More filters"),
        h(
          ".more-filters",
          MORE_FILTERS.map(([name, label, type]) => field(label, input(name, { type, value: search.get(name) }))),
        ),
      ),
    );

  const nothing = () =>
    search.size
      ? empty("tasks", "No task matches", "Try other words, or fewer filters.")
      : empty("tasks", "No tasks yet", ["Start one here, or from a terminal with ", h("code", "consigne run"), "."]);

  return {
    title: () => "Tasks",
    view: () => [
      heading("Tasks", [
        shell.canWrite() &&
          Object.values(conditions()).some(Boolean) &&
          Boolean(tasks.data?.totalCount) &&
          h("button.button", { onclick: () => openBulk(filter()) }, "Act on all matches"),
        shell.canCreate() &&
          h("a.button.primary", { href: "#/new", "aria-keyshortcuts": "n" }, icon("plus"), "New task"),
      ]),
      filters(),
      loaded(tasks, (page) => (page.totalCount ? taskRows(page, tasks.more) : nothing())),
    ],
  };
}
