// @ts-check

import { h } from "../lib/dom.js";
import { short } from "../lib/format.js";
import { field, search } from "../lib/forms.js";
import { searched } from "../lib/lists.js";
import { header } from "../lib/ui.js";
import { runDetails, runTable } from "../parts/runs.js";

const NONE = "No such run. Each run of a schedule, a workflow or a webhook shows here.";

/** @param {string} [id] */
export default function (id) {
  if (id) return [header(`Run ${short(id)}`, h("a", { href: "#/runs" }, "All runs")), h("div.card", runDetails(id))];
  return [
    header("Runs", "What schedules, workflows and webhooks have done. Find reads their names, states and results."),
    searched(field("Find", search()), "runs", (runs) => runTable(runs, NONE), {
      topics: ["runs"],
      query: ({ find }) => ({ find }),
    }),
  ];
}
