/** The delegation tree on a timeline. Only the open branches are loaded, a page at a time. */

import { query } from "../../api/http.js";
import { firstNodes, Live, PAGE } from "../../api/live.js";
import { taskPath } from "../../parts/task-list.js";
import { loaded, section, showMore } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { elapsed } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { mark, toneOf } from "../../ui/status.js";

/** @import { Delegation, Task } from "schema" */
/** @typedef {{ nodes: (Delegation & { branch: Branch | null })[], totalCount: number }} Branch */

const CHILDREN = `query Children($id: ID!, $first: Int!, $after: String) {
  task(id: $id) {
    delegations(first: $first, after: $after) {
      ${PAGE}
      nodes { contribution child { id title state createdAt finishedAt agent { name } delegations(first: 1) { totalCount } } }
    }
  }
}`;

/** How many children an open branch shows at first, and how many "Show more" adds. */
const FIRST_CHILDREN = 12;
const MORE_CHILDREN = 200;
/** If the task has at most this many children, their branches start open. */
const FEW_CHILDREN = 6;

/** @param {AbortSignal} signal @param {string} rootId */
export function openTree(signal, rootId) {
  /** How many children the user asked to see of each task; 0 for a closed branch. @type {Map<string, number>} */
  const asked = new Map();

  /** @param {string} id @param {number} count @returns {Promise<Branch>} */
  async function load(id, count) {
    const page = await firstNodes(count, async (page) => (await query(CHILDREN, { id, ...page })).task?.delegations);
    const nodes = page.nodes.map(async (delegation) => {
      const { id: childId, delegations } = delegation.child;
      const wanted = asked.get(childId) ?? (id === rootId && page.totalCount <= FEW_CHILDREN ? FIRST_CHILDREN : 0);
      return { ...delegation, branch: wanted && delegations.totalCount ? await load(childId, wanted) : null };
    });
    return { ...page, nodes: await Promise.all(nodes) };
  }

  const live = new Live(signal, () => load(rootId, asked.get(rootId) ?? FIRST_CHILDREN));

  /** @param {string} id @param {number} count */
  function show(id, count) {
    asked.set(id, count);
    live.refresh();
  }

  /** @param {Task} root */
  function view(root) {
    const start = Date.parse(root.createdAt);
    const moment = (/** @type {string | null} */ at) => (at ? Date.parse(at) : Date.now());
    // The scale ends with the last child, or a root that then waits for a day would shrink its children to dots.
    const end = Math.max(start + 1, ...(live.data?.nodes ?? []).map(({ child }) => moment(child.finishedAt)));
    const share = (/** @type {string | null} */ at) => Math.min(100, (100 * (moment(at) - start)) / (end - start));
    const indent = (/** @type {number} */ depth) => ({ paddingInlineStart: `${depth * 16}px` });

    /** @param {Task} task @param {number} depth @param {import("../../ui/dom.js").Child} name @param {import("../../ui/dom.js").Child} [toggle] */
    const row = (task, depth, name, toggle) =>
      h(
        "li",
        { key: task.id },
        h(
          ".name",
          { style: indent(depth) },
          toggle || h("span.icon-button"),
          mark(task.state),
          name,
          h("span.tag.wide-only", task.agent.name),
        ),
        h(
          ".track",
          h("i", {
            "data-tone": toneOf(task.state),
            "data-goes-on": !task.finishedAt || moment(task.finishedAt) > end,
            style: { left: `${share(task.createdAt)}%`, right: `${100 - share(task.finishedAt)}%` },
          }),
        ),
        h("small.figure", elapsed(task.createdAt, task.finishedAt)),
      );

    /** @param {string} id @param {Branch} branch @param {number} depth @returns {import("../../ui/dom.js").Child} */
    function rows(id, branch, depth) {
      const more = showMore(branch, () => show(id, branch.nodes.length + MORE_CHILDREN));
      const children = branch.nodes.map(({ child, contribution, branch: below }) => {
        const toggle =
          child.delegations.totalCount > 0 &&
          h(
            "button.icon-button",
            {
              "aria-label": `Tasks delegated by ${child.title}`,
              "aria-expanded": String(Boolean(below)),
              onclick: () => show(child.id, below ? 0 : FIRST_CHILDREN),
            },
            icon("chevron"),
          );
        const name = h("a", { href: taskPath(child), title: child.title }, contribution || child.title);
        return [row(child, depth, name, toggle), below && rows(child.id, below, depth + 1)];
      });
      return [children, more && h("li", { key: `more ${id}`, style: indent(depth + 1) }, more)];
    }

    if (!live.error && !live.data?.totalCount) return null;
    const timeline = (/** @type {Branch} */ top) =>
      h("ul.timeline", row(root, 0, h("strong", "This task")), rows(rootId, top, 1));
    return section("Delegations", null, loaded(live, timeline));
  }

  return { view, refresh: () => live.refresh() };
}
