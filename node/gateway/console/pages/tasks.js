// @ts-check

import { h } from "../lib/dom.js";
import { short } from "../lib/format.js";
import { field, search, select } from "../lib/forms.js";
import { searched } from "../lib/lists.js";
import { header } from "../lib/ui.js";
import { taskDetails, taskTable } from "../parts/tasks.js";

const STATUSES = [["", "Any"], "running", "done", "failed", "cancelled", "interrupted"];
const NONE = "No such task. Ask something in Chat, or clear the filters.";

/** @param {string} [id] */
export default function (id) {
  if (id)
    return [header(`Task ${short(id)}`, h("a", { href: "#/tasks" }, "All tasks")), h("div.card", taskDetails(id))];
  const fields = [field("Find", search()), field("Status", select("status", STATUSES))];
  return [
    header("Tasks", "This host’s own, and those that it served. Find reads all of each prompt and answer."),
    searched(fields, "tasks", (tasks) => taskTable(tasks, NONE), {
      topics: ["tasks"],
      query: ({ find, status }) => ({ find, status: /** @type {Api["TaskStatus"]} */ (status) }),
    }),
  ];
}
