/** Describes elements, and brings the page in line with a description. Strings only ever become text nodes. */

/**
 * @typedef {Record<string, any>} Props Attributes, `on…` handlers, `style` (an object), `key` and `mounted(element)`.
 * @typedef {Tag | string | number | boolean | null | undefined | Children} Child
 * @typedef {{ [index: number]: Child, length: number }} Children
 * @typedef {{ identity: string, node: Element | Text, props: Props, children: Drawn[] }} Drawn
 */

class Tag {
  /** @param {string} selector @param {Props} props @param {Child[]} children */
  constructor(selector, props, children) {
    this.selector = selector;
    this.props = props;
    this.children = children;
  }
}

/**
 * `h("a.button", { href }, "Open")`; the props are optional.
 * @param {string} selector @param {Props | Child} [props] @param {Child[]} children
 */
export function h(selector, props, ...children) {
  return props?.constructor === Object
    ? new Tag(selector, /** @type {Props} */ (props), children)
    : new Tag(selector, {}, [/** @type {Child} */ (props), children]);
}

/**
 * Elements with the same selector and key are kept, and only what the description changed is written,
 * so focus, selection, scrolling and half-typed text survive a live update.
 * @param {Element} parent @param {Child} description @param {Drawn[]} previous @returns {Drawn[]}
 */
export function patch(parent, description, previous) {
  const spare = Map.groupBy(previous.toReversed(), (drawn) => drawn.identity);
  const wanted = /** @type {any[]} */ ([description]).flat(Infinity).filter((child) => child || child === 0);
  const next = wanted.map((child) => {
    const identity = child instanceof Tag ? `${child.selector} ${child.props.key}` : "";
    return update(spare.get(identity)?.pop() ?? create(identity, child), child);
  });
  for (const unused of spare.values()) unused.forEach((drawn) => drawn.node.remove());
  let place = parent.firstChild;
  for (const { node } of next) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  return next;
}

/** @param {string} identity @param {Child} child @returns {Drawn} */
function create(identity, child) {
  if (!(child instanceof Tag)) return { identity, node: new Text(), props: {}, children: [] };
  const [name, ...classes] = child.selector.split(".");
  const node =
    name === "svg" || name === "path"
      ? document.createElementNS("http://www.w3.org/2000/svg", name)
      : document.createElement(name || "div");
  node.classList.add(...classes);
  if (child.props.mounted) queueMicrotask(() => child.props.mounted(node));
  return { identity, node, props: {}, children: [] };
}

/** @param {Drawn} drawn @param {Child} child */
function update(drawn, child) {
  const { node } = drawn;
  if (node instanceof Text) {
    if (node.data !== String(child)) node.data = String(child);
  } else if (child instanceof Tag) {
    for (const name in { ...drawn.props, ...child.props }) {
      if (child.props[name] !== drawn.props[name]) assign(/** @type {HTMLElement} */ (node), name, child.props[name]);
    }
    drawn.props = child.props;
    drawn.children = patch(node, child.children, drawn.children);
  }
  return drawn;
}

/** @param {HTMLElement} element @param {string} name @param {any} value */
function assign(element, name, value) {
  if (name === "key" || name === "mounted") return;
  if (name.startsWith("on")) Object.assign(element, { [name]: value });
  else if (name === "checked" && !element.hasAttribute("name"))
    Object.assign(element, { checked: Boolean(value) }); // A box that belongs to no form's data follows the page's state.
  else if (name === "style")
    Object.assign(element.style, value); // The Content Security Policy forbids setting it as an attribute.
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}
