// @ts-check
// Where a conversation with a flow stands: its graph, its variables and its last events.

import { get } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { facts } from "../lib/ui.js";

/** @typedef {Api["FlowOutline"]} Flow */

const [WIDTH, HEIGHT, GAP, INDENT] = [190, 26, 14, 9];
const LABEL_CHARACTERS = 26;
const EVENTS_SHOWN = 30;

/** In the order in which a conversation can reach them. Interrupts come last. @param {Flow[]} flows */
function inOrder(flows) {
  const byId = new Map(flows.map((flow) => [flow.id, flow]));
  const reached = new Set(flows.slice(0, 1));
  for (const flow of reached) for (const next of flow.exits.flatMap((id) => byId.get(id) ?? [])) reached.add(next);
  return [...new Set([...reached, ...flows])];
}

/** One column of boxes. Exits that lead on are arcs to its right, and those that lead back to its left. @type {(flows: Flow[], stack: string[]) => Element} */
function graph(flows, stack) {
  const ordered = inOrder(flows);
  const rows = new Map(ordered.map((flow, row) => [flow.id, row]));
  const margin = 8 * INDENT;
  const top = (/** @type {number} */ row) => 2 + row * (HEIGHT + GAP);
  /** @type {(from: number, to: number) => Element} */
  const arrow = (from, to) => {
    const side = to > from ? 1 : -1;
    const x = to > from ? margin + WIDTH : margin;
    const bend = x + side * INDENT * Math.min(10, 2 + Math.abs(to - from));
    const [start, end] = [top(from) + HEIGHT * 0.7, top(to) + HEIGHT * 0.3];
    const line = to === from + 1 ? `M${margin + WIDTH / 2} ${top(from) + HEIGHT}v${GAP}m-4 -6l4 6l4 -6` : null;
    return svg("path", {
      d:
        line ??
        `M${x} ${start}C${bend} ${start} ${bend} ${end} ${x} ${end}m${side * 6} -4l${-side * 6} 4l${side * 6} 4`,
    });
  };
  /** @type {(flow: Flow, row: number) => Element} */
  const box = ({ id, name, type, exits }, row) => {
    const standing = id === stack.at(-1) ? "current" : stack.includes(id) ? "caller" : "";
    const ends = `${exits.includes("RETURN") ? " ↩" : ""}${exits.includes("END") ? " ■" : ""}`;
    const label = [...(name ?? id)].slice(0, LABEL_CHARACTERS).join("");
    return svg(
      "g",
      { class: `${type} ${standing}`, "data-flow": id },
      svg("title", `${id}, to ${exits.join(", ")}`),
      svg("rect", { x: margin, y: top(row), width: WIDTH, height: HEIGHT, rx: 6 }),
      svg("text", { x: margin + WIDTH / 2, y: top(row) + HEIGHT / 2 }, label + ends),
    );
  };
  const arrows = ordered.flatMap(({ exits }, from) =>
    [...new Set(exits)].flatMap((id) => rows.get(id) ?? []).map((to) => arrow(from, to)),
  );
  const described = ordered.map(({ id, exits }) => `${id} to ${exits.join(" or ")}`).join("; ");
  const viewBox = `0 0 ${WIDTH + 2 * margin} ${top(ordered.length)}`;
  return svg("svg", { viewBox, role: "img", "aria-label": `Flows: ${described}` }, arrows, ordered.map(box));
}

/** @param {Record<string, any>} event */
function describe({ type, flow_id, exit_path_id, interrupt_flow_id, variable_name, capability_name, error, message }) {
  const about = exit_path_id ?? flow_id ?? interrupt_flow_id ?? variable_name ?? capability_name;
  return [type.replaceAll("_", " "), about, error ?? message].filter(Boolean).join(": ");
}

/** @param {Api["FlowSessionReport"]} report */
function view({ flows, stack, variables, events }) {
  const current = stack.at(-1) ?? (events.length ? "ended" : "not started");
  const moves = events.filter(
    ({ type }) => !["turn_completed", "latency_summary", "flow_exited"].includes(String(type)),
  );
  const values = Object.entries(variables).map(([name, value]) => [name, JSON.stringify(value)]);
  return [
    h("h2", `Flow: ${current}`),
    values.length > 0 && facts(Object.fromEntries(values)),
    graph(flows, stack),
    h(
      "ol.faint",
      { "aria-label": "Events, the newest first" },
      moves
        .slice(-EVENTS_SHOWN)
        .reverse()
        .map((event) => h("li", describe(event))),
    ),
  ];
}

/** @type {(agent: string, session: string) => HTMLElement} */
export const flowPanel = (agent, session) =>
  h(
    "aside.flow",
    { "aria-label": "Flow", tabindex: 0 },
    live(["sessions"], () => get("flow", { agent, session }), view),
  );
