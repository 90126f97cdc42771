// Pages describe what they show, and patch() changes only what differs, which keeps focus, selection and scroll.
// Text reaches the document as text nodes and attribute values, and is never parsed.

/** @typedef {(event: Event) => void} Handler */
/** @typedef {Record<string, string | number | boolean | Handler | undefined>} Props */
/** @typedef {{tag: string, props: Props, children: Shape[], element?: Element}} Tag */
/** @typedef {Tag | string} Shape */
/** @typedef {Shape | number | false | null | undefined | Children} Child */
/** @typedef {Array<Child>} Children */

/** Control characters, and those that would reverse the text around them. */
const unprintable = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

/**
 * Describes an element, as "tag.class.class". Among its props, key tells it from its siblings,
 * on… is a handler and --… is a CSS variable.
 * @param {string} selector
 * @param {Props} [props]
 * @param {Children} children
 * @returns {Tag}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  if (props.class) classes.push(String(props.class));
  return { tag, props: { ...props, class: classes.join(" ") || undefined }, children: shapes(children) };
}

/** @param {Child} child @returns {Shape[]} */
function shapes(child) {
  if (Array.isArray(child)) return child.flatMap(shapes);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [typeof child === "object" ? child : String(child).replace(unprintable, "\ufffd")];
}

/** @type {WeakMap<Element, Shape[]>} */
const drawn = new WeakMap();

/** @param {Element} root @param {Children} children */
export function patch(root, ...children) {
  const focused = document.activeElement;
  patchChildren(root, shapes(children));
  // An element loses the focus when its row moves.
  if (focused instanceof HTMLElement && focused.isConnected && document.activeElement === document.body) {
    focused.focus({ preventScroll: true });
  }
}

/** @param {Tag} shape */
const identity = (shape) => `${shape.tag} ${shape.props.key ?? String(shape.props.class).split(" ")[0]}`;

/** @param {Element} parent @param {Shape[]} children */
function patchChildren(parent, children) {
  /** @type {Map<string, Tag[]>} */
  const spare = new Map();
  for (const old of drawn.get(parent) ?? []) {
    if (typeof old !== "string") spare.set(identity(old), [...(spare.get(identity(old)) ?? []), old]);
  }
  const texts = [...parent.childNodes].filter((node) => node instanceof Text);
  const nodes = children.map((shape) => {
    if (typeof shape !== "string") return patchElement(shape, spare.get(identity(shape))?.shift());
    const text = texts.shift() ?? new Text();
    if (text.data !== shape) text.data = shape;
    return text;
  });
  for (const text of texts) text.remove();
  for (const old of [...spare.values()].flat()) old.element?.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, children);
}

/** @param {Tag} shape @param {Tag} [old] @returns {Element} */
function patchElement(shape, old) {
  const drawing = shape.tag === "svg" || shape.tag === "path";
  const element =
    old?.element ?? (drawing ? document.createElementNS("http://www.w3.org/2000/svg", shape.tag) : document.createElement(shape.tag));
  const atEnd = shape.props["data-follow"] && element.scrollHeight - element.scrollTop - element.clientHeight < 8;
  for (const name of Object.keys({ ...old?.props, ...shape.props })) {
    if (name !== "key" && name !== "value" && shape.props[name] !== old?.props[name]) setProp(element, name, shape.props[name]);
  }
  patchChildren(element, shape.children);
  // This comes last, as it depends on a slider's bounds and on a menu's options.
  if (shape.props.value !== undefined && Reflect.get(element, "value") !== String(shape.props.value)) {
    Reflect.set(element, "value", shape.props.value);
  }
  if (atEnd) queueMicrotask(() => element.scrollTo({ top: element.scrollHeight }));
  shape.element = element;
  return element;
}

/** @param {Element} element @param {string} name @param {Props[string]} value */
function setProp(element, name, value) {
  if (name.startsWith("on")) Reflect.set(element, name, value);
  else if (name.startsWith("--") && element instanceof HTMLElement) element.style.setProperty(name, String(value ?? ""));
  else if (value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

/** What a field holds, at its event. @param {Event} event @returns {string} */
export const typed = (event) => /** @type {HTMLInputElement} */ (event.target).value;
