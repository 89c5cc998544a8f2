// @ts-check
// A workflow's steps, in stages: each comes after those that it needs. The stages wrap to any width.

import { h } from "../lib/dom.js";
import { toneOf } from "../lib/ui.js";

/** @typedef {Api["Outline"]["steps"][number]} Step */

/** `states` gives the status of each step that has begun, by its id. @type {(steps: Step[], states?: Record<string, string>) => HTMLElement} */
export function graph(steps, states = {}) {
  /** @type {Map<string, number>} */
  const stageOf = new Map();
  for (const { id, needs } of steps) stageOf.set(id, Math.max(-1, ...needs.map((it) => stageOf.get(it) ?? -1)) + 1);
  /** @param {Step} step */
  const box = ({ id, kind, needs }) => {
    const state = Object.hasOwn(states, id) ? states[id] : kind;
    const after = needs.length > 0 && h("small", `after ${needs.join(", ")}`);
    return h(`div.step.${toneOf(state)}`, h("strong", id), h("span", state), after);
  };
  const stages = [...Map.groupBy(steps, ({ id }) => stageOf.get(id)).values()];
  const described = steps.map(({ id, needs }) => (needs.length ? `${id} after ${needs.join(" and ")}` : id)).join("; ");
  return h(
    "div.card.graph",
    { role: "img", "aria-label": `Steps: ${described}` },
    stages.map((stage) => h("div.stage", stage.map(box))),
  );
}
