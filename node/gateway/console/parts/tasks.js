// @ts-check
// Tasks: a list of them, one in full, and the line that says where one ran.

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fc, short, time, tokens } from "../lib/format.js";
import { live } from "../lib/live.js";
import { markdown } from "../lib/markdown.js";
import { me } from "../lib/me.js";
import { badge, button, code, dialog, facts, failure, row, table, when } from "../lib/ui.js";
import { showReceipt } from "./receipt.js";

/** @typedef {Api["TaskReport"]} Task */

/** The ledger is closed to users. @type {(task: Task, kind: string) => Content} */
const receipt = (task, kind) =>
  me.as_owner && task.cost_micro > 0 && button("Receipt", () => showReceipt(task.task_id), { kind });

/** @param {Task} task */
function cancel(task) {
  const change = () => post(path`tasks/${task.task_id}/cancel`).then(() => "Cancelled.");
  return task.status === "running" && !task.client && button("Cancel", change, { of: short(task.task_id) });
}

/** @param {Task} task */
export function settlement(task) {
  const parts = [
    task.status !== "done" && task.status,
    task.ran_on && `ran on ${task.ran_on}`,
    task.model,
    `cost ${fc(task.cost_micro)}`,
  ];
  const more = button("Details", () => showTask(task.task_id), { kind: "link" });
  return h(
    "p.settlement",
    parts.filter(Boolean).join(" · "),
    " · ",
    more,
    task.cost_micro > 0 && " · ",
    receipt(task, "link"),
  );
}

/** A plain call has none, and a peer's is known only by its own name for it. @param {Task} task */
function sessionLink({ grant, session, task_id, agent, client }) {
  if (grant?.principal.kind === "owner" && session !== task_id)
    return h("a", { href: path`#/chat/${session}` }, "Open in Chat");
  return agent && !client && h("a", { href: path`#/sessions/${session}` }, "Open its messages");
}

/** @param {string} id */
async function load(id) {
  /** @type {Task} */
  const task = await get(path`tasks/${id}`);
  const [run] = task.grant?.principal.kind === "automation" ? await get("runs", { task: task.task_id }) : [];
  return { task, run };
}

/** @param {{ task: Task, run?: Api["RunReport"] }} data */
function details({ task, run }) {
  return [
    facts({
      Status: [badge(task.status), task.waiting && ` waits for ${task.waiting.what} on ${task.waiting.host}`],
      Started: time(task.created_at),
      Agent: task.agent,
      Session: sessionLink(task),
      Run: run && h("a", { href: path`#/runs/${run.run_id}` }, `${run.name} ${short(run.run_id)}`),
      Key: task.key,
      "Served for": task.client,
      "Ran on": task.ran_on,
      Model: task.model,
      Usage: tokens(task.usage),
      Cost: fc(task.cost_micro),
      Files: task.files.join(", "),
      Id: h("code", task.task_id),
    }),
    task.error && failure({ message: task.error }),
    task.prompt && [h("h3", "Prompt"), code(task.prompt)],
    task.text && [h("h3", "Answer"), markdown(task.text)],
    row(cancel(task), receipt(task, "plain")),
  ];
}

/** @param {string} id */
export const taskDetails = (id) => live(["tasks", "approvals"], () => load(id), details);

/** @param {string} id */
export function showTask(id) {
  dialog(`Task ${short(id)}`, () => taskDetails(id));
}

/** @param {Task} task */
const title = (task) => (task.client ? `Served for ${task.client}` : task.prompt.slice(0, 90) || short(task.task_id));

/** @type {Columns<Task>} */
const COLUMNS = {
  key: (task) => task.task_id,
  Task: (task) => button(title(task), () => showTask(task.task_id), { kind: "link" }),
  Status: (task) => [badge(task.status), " ", cancel(task)],
  "Ran on": (task) => task.ran_on ?? task.waiting?.host,
  Started: (task) => when(task.created_at),
  "#Cost": (task) => fc(task.cost_micro),
};

/** @type {(tasks: Task[], none: string) => HTMLElement} */
export const taskTable = (tasks, none) => table(tasks, COLUMNS, none);
