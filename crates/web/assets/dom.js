// Describes elements, and brings the page into line with the description. Text only ever becomes text nodes.

/** @typedef {Record<string, unknown>} Props */
/** @typedef {{tag: string, props: Props, children: (Tree | string)[]}} Tree */
/** @typedef {Tree | string | number | false | null | undefined | Children} Child */
/** @typedef {ReadonlyArray<Child>} Children */

/**
 * @param {string} name A tag, with any classes after dots, as `div.card`.
 * @param {Props} [props] Attributes, handlers, a `style` object, and a `key` that follows an element as it moves.
 * @param {Children} children
 * @returns {Tree}
 */
export function h(name, props = {}, ...children) {
  const [tag = "div", ...classes] = name.split(".");
  const all = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: all ? { ...props, class: all } : props, children: flatten(children) };
}

/**
 * What is left out keeps its place as empty text, so that its siblings keep their elements.
 * @param {Child} child
 * @returns {(Tree | string)[]}
 */
function flatten(child) {
  if (typeof child === "number") return [String(child)];
  if (!child) return [""];
  return typeof child === "string" || "tag" in child ? [child] : child.flatMap(flatten);
}

/** @type {WeakMap<Node, Tree>} */
const drawn = new WeakMap();

/**
 * Elements are kept where they can be, and with them focus, selection and scrolling.
 * @param {Element} parent
 * @param {Child} content
 */
export function render(parent, content) {
  const focused = document.activeElement;
  patchChildren(parent, flatten(content));
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {(Tree | string)[]} trees
 */
function patchChildren(parent, trees) {
  /** @type {Map<unknown, ChildNode>} */
  const old = new Map([...parent.childNodes].map((node, index) => [drawn.get(node)?.props.key ?? index, node]));
  const nodes = trees.map((tree, index) => {
    const key = (typeof tree !== "string" && tree.props.key) || index;
    const node = patch(old.get(key), tree, parent);
    if (node === old.get(key)) old.delete(key);
    return node;
  });
  old.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode | undefined} node
 * @param {Tree | string} tree
 * @param {Element} parent
 */
function patch(node, tree, parent) {
  if (typeof tree === "string") {
    if (!(node instanceof Text)) return new Text(tree);
    // Adding to it leaves a selection as it is.
    if (!tree.startsWith(node.data)) node.data = tree;
    else if (tree.length > node.length) node.appendData(tree.slice(node.length));
    return node;
  }
  // A page spares the work on a large part by giving the same description again.
  if (node && drawn.get(node) === tree) return node;
  const space = tree.tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element =
    node instanceof Element && node.localName === tree.tag ? node : document.createElementNS(space, tree.tag);
  const before = drawn.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...tree.props })) {
    if (name !== "key" && before[name] !== tree.props[name]) assign(element, name, tree.props[name]);
  }
  drawn.set(element, tree);
  patchChildren(element, tree.children);
  return element;
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {unknown} value
 */
function assign(element, name, value) {
  if (name === "style" && (element instanceof HTMLElement || element instanceof SVGElement)) {
    element.style.cssText = "";
    Object.entries(value ?? {}).forEach(([property, text]) => element.style.setProperty(property, String(text)));
  } else if (name.startsWith("on") || ["value", "checked", "selected"].includes(name)) {
    Reflect.set(element, name, value ?? null);
  } else if (value === undefined || value === null || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, String(value));
  }
}
