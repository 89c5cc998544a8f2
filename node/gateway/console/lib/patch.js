// @ts-check
// Changes what is on the page into a new drawing of it. An element that is in both stays where it is,
// so its focus, scroll, selection and draft need no saving.

import { describe, given, nodes } from "./dom.js";

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${given.get(node)?.class} ${given.get(node)?.key}`;

/** @type {(parent: Element, ...content: Content[]) => void} */
export function patch(parent, ...content) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodes(content).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else place(parent, node, next);
  }
}

/** Only `moveBefore` keeps the focus of what it moves, and not every browser has it. @type {(parent: any, node: Node, next: Node | null) => void} */
function place(parent, node, next) {
  if (node.isConnected && parent.moveBefore) parent.moveBefore(node, next);
  else parent.insertBefore(node, next);
}

/** Only what the two drawings differ in is set, so what the reader has opened stays open. @type {(old: any, fresh: any) => void} */
function update(old, fresh) {
  const [before, now] = [given.get(old), given.get(fresh)];
  if (!before || !now) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (now.sealed) return;
  const { value, checked } = old.matches("[data-unsaved]") ? old : fresh;
  for (const name of Object.keys({ ...before, ...now })) if (before[name] !== now[name]) describe(old, name, now[name]);
  patch(old, [...fresh.childNodes]);
  if (old.matches("input, select") && (old.value !== value || old.checked !== checked))
    Object.assign(old, { value, checked });
}
