// Tasks: a list of them, one in full, and the line that says where one ran.

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fc, short, time, tokens } from "../lib/format.js";
import { live } from "../lib/live.js";
import { markdown } from "../lib/markdown.js";
import { badge, button, code, dialog, facts, failure, row, table, when } from "../lib/ui.js";
import { showReceipt } from "./receipt.js";

const receipt = (task, kind) => task.cost_micro > 0 && button("Receipt", () => showReceipt(task.task_id), { kind });

function cancel(task) {
  const change = () => post(path`tasks/${task.task_id}/cancel`).then(() => "Cancelled.");
  return task.status === "running" && !task.client && button("Cancel", change, { of: short(task.task_id) });
}

export function settlement(task) {
  const parts = [
    task.status !== "done" && task.status,
    task.ran_on && `ran on ${task.ran_on}`,
    task.model,
    `cost ${fc(task.cost_micro)}`,
  ];
  return h("p.settlement", parts.filter(Boolean).join(" · "), " ", receipt(task, "link"));
}

const isTurn = ({ grant, session, task_id }) => grant?.principal.kind === "owner" && session !== task_id;

function details(task) {
  return [
    facts({
      Status: badge(task.status),
      Started: time(task.created_at),
      Agent: task.agent,
      Conversation: isTurn(task) && h("a", { href: path`#/chat/${task.session}` }, task.session),
      Key: task.key,
      "Served for": task.client,
      "Ran on": task.ran_on,
      Model: task.model,
      Usage: tokens(task.usage),
      Cost: fc(task.cost_micro),
      Files: task.files.join(", "),
    }),
    task.error && failure({ message: task.error }),
    task.prompt && [h("h3", "Prompt"), code(task.prompt)],
    task.text && [h("h3", "Answer"), markdown(task.text)],
    row(cancel(task), receipt(task, "plain")),
  ];
}

export function showTask(id) {
  dialog(`Task ${short(id)}`, () => live(() => get(path`tasks/${id}`), details));
}

export function taskTable(tasks, none) {
  const title = (task) => (task.client ? `Served for ${task.client}` : task.prompt.slice(0, 90) || short(task.task_id));
  const columns = {
    Task: (task) =>
      h(
        "button.link",
        { type: "button", "data-key": task.task_id, onclick: () => showTask(task.task_id) },
        title(task),
      ),
    Status: (task) => [badge(task.status), " ", cancel(task)],
    "Ran on": (task) => task.ran_on,
    Started: (task) => when(task.created_at),
    "#Cost": (task) => fc(task.cost_micro),
  };
  return table(tasks, columns, none);
}
