// @ts-check
// A user's first page.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, fc } from "../lib/format.js";
import { live } from "../lib/live.js";
import { failure, header, section, sentence, stat, table } from "../lib/ui.js";
import { standingApprovals, waitingCalls } from "../parts/approval.js";
import { traitsOf } from "../parts/models.js";
import { taskTable } from "../parts/tasks.js";

/** @type {Columns<Api["ModelReport"]>} */
const MODELS = {
  key: (it) => `${it.name}@${it.host}`,
  Model: (it) => h("strong", it.name),
  On: (it) => it.host,
  About: (it) => traitsOf(it).join(" · "),
};

const load = () =>
  Promise.all([
    get("me"),
    get("status"),
    get("approvals"),
    get("standing-approvals"),
    get("models"),
    get("tasks", { limit: 5 }),
  ]);

/** @param {Api["UserReport"]} user */
const budgets = ({ terms, spent_micro, money_spent_micro }) =>
  h(
    "div.stats",
    stat("Credits spent today", fc(spent_micro), `of ${fc(terms.credits_micro)}, on other hosts’ models`, "#/usage"),
    stat("Money spent today", dollars(money_spent_micro), `of ${dollars(terms.money_micro)}, on paid models`),
  );

/** @param {Awaited<ReturnType<typeof load>>} data */
const view = ([{ user }, status, waiting, standing, models, tasks]) => [
  status.problems.map((message) => failure({ message })),
  status.warnings?.map((warning) => h("p.note.warn", sentence(warning))),
  user && budgets(user),
  waitingCalls(waiting),
  standingApprovals(standing),
  section("Your models", table(models, MODELS, "The owner has given you none yet.")),
  section("Latest tasks", taskTable(tasks, "No tasks yet. Ask something in Chat.")),
];

/** @returns {Content} */
export default () => [
  header("Today", "The owner sets your budgets. They start again at midnight UTC."),
  live(["approvals", "config", "tasks", "clock"], load, view),
];
