// @ts-check
// Builds elements. A string is always a text node, so no text from a peer or a model becomes markup.

/**
 * Attributes and handlers. Two are for `patch` alone: a `key` tells an element from its siblings, and
 * one that is `sealed` looks after itself.
 * @typedef {Record<string, unknown>} Attributes
 */

// These would reorder the text around them.
const REORDERS = /[\u202a-\u202e\u2066-\u2069]/g;

/** What each element was made with. @type {WeakMap<Node, Attributes>} */
export const given = new WeakMap();

/** @type {(children: Content) => Node[]} */
export function nodes(children) {
  if (Array.isArray(children)) return children.flatMap(nodes);
  if (children instanceof Node) return [children];
  /** @param {string} mark */
  const visible = (mark) => `\\u${mark.charCodeAt(0).toString(16)}`;
  return children || children === 0 ? [new Text(String(children).replace(REORDERS, visible))] : [];
}

/** Puts `children` in place of all that `element` holds. @type {<Parent extends Element>(element: Parent, ...children: Content[]) => Parent} */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

/** Gives an element one more attribute or handler. @type {(element: Element, name: string, value: unknown) => void} */
export function describe(element, name, value) {
  given.set(element, { ...given.get(element), [name]: value });
  if (name === "key" || name === "sealed") return;
  if (name.startsWith("on")) Object.assign(element, { [name]: value ?? null });
  else if (value === false || value == null) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/** @type {(element: Element, classes: string[], parts: any[]) => any} */
function make(element, classes, parts) {
  const attributes = { class: classes.join(" ") || null, ...(parts[0]?.constructor === Object && parts.shift()) };
  for (const [name, value] of Object.entries(attributes)) describe(element, name, value);
  return fill(element, parts);
}

/** An element, from `"tag.class.class"`, any attributes, and its children. @type {(name: string, ...parts: (Attributes | Content)[]) => any} */
export function h(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  return make(document.createElement(tag), classes, parts);
}

/** @type {(tag: string, ...parts: (Attributes | Content)[]) => SVGElement} */
export const svg = (tag, ...parts) => make(document.createElementNS("http://www.w3.org/2000/svg", tag), [], parts);
