// Runs of schedules, workflows and webhooks: a list of them, and one with its steps.

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fc, number, short, time } from "../lib/format.js";
import { live } from "../lib/live.js";
import { markdown } from "../lib/markdown.js";
import { badge, button, dialog, facts, failure, row, table, when } from "../lib/ui.js";
import { approval } from "./approval.js";
import { graph } from "./graph.js";
import { showTask } from "./tasks.js";

// Of the items of one step, the first status here is the step's.
const URGENCY = ["failed", "waiting", "running", "cancelled", "done", "skipped"];

const took = (it) => it.ended_at && `${number((new Date(it.ended_at) - new Date(it.started_at)) / 1000, 1)} s`;
const nameOf = (step) => (step.item ? `${step.step} ${step.item}` : step.step);

const STEPS = {
  Step: (it) => (it.task_id ? button(nameOf(it), () => showTask(it.task_id), { kind: "link" }) : nameOf(it)),
  Status: (it) => [badge(it.status), it.error && h("p.faint", it.error)],
  "Ran on": (it) => it.ran_on,
  "#Time": took,
  "#Cost": (it) => fc(it.cost_micro),
};

function states(steps) {
  const urgentLast = steps.toSorted((a, b) => URGENCY.indexOf(b.status) - URGENCY.indexOf(a.status));
  return Object.fromEntries(urgentLast.map((it) => [it.step, it.status]));
}

/** With the workflow's `outline`, it shows the graph too. */
export function runDetails(id, outline) {
  const view = ([run, waiting]) => {
    const tasks = [run.run_id, ...run.steps.map((step) => step.task_id)];
    return [
      facts({
        Status: badge(run.status),
        Started: time(run.started_at),
        Took: took(run),
        By: run.trigger,
        Cost: fc(run.cost_micro),
      }),
      [run.error, run.undelivered].map((message) => message && failure({ message })),
      waiting.filter((call) => tasks.includes(call.task_id)).map((call) => approval(call)),
      h("h3", "Steps"),
      outline && graph(outline.steps, states(run.steps)),
      table(run.steps, STEPS, "No step has begun."),
      run.text && [h("h3", "Result"), markdown(run.text)],
      row(!run.ended_at && button("Cancel the run", () => post(path`runs/${id}/cancel`))),
    ];
  };
  return live(["runs", "approvals"], () => Promise.all([get(path`runs/${id}`), get("approvals")]), view);
}

export function showRun(id, outline) {
  dialog(`Run ${short(id)}`, () => runDetails(id, outline));
}

export function runTable(runs, none) {
  const columns = {
    Run: (it) => button(`${it.name} ${short(it.run_id)}`, () => showRun(it.run_id), { kind: "link" }),
    Status: (it) => badge(it.status),
    By: (it) => it.trigger ?? "you",
    Started: (it) => when(it.started_at),
    "#Time": took,
    "#Cost": (it) => fc(it.cost_micro),
  };
  return table(runs, columns, none);
}
