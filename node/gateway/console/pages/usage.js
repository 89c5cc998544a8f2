// @ts-check

import { get, getPage } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, dollars, fc, number } from "../lib/format.js";
import { field, filters, select } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { me } from "../lib/me.js";
import { header, meter, section, stat, table } from "../lib/ui.js";

const MOST_ROWS = 400;
const PERIODS = [
  ["1", "Today"],
  ["7", "7 days"],
  ["30", "30 days"],
  ["365", "365 days"],
];
const GROUPS = [
  ["model", "Model"],
  ["day", "Day"],
  ["agent", "Agent"],
  ["peer", "Peer"],
  ["key", "API key"],
];
/** @type {Record<string, string>} */
const BUDGETS = {
  daily: "A day",
  monthly: "A month",
  peersDaily: "A day, for peers",
  peersMonthly: "A month, for peers",
};

/** @type {Columns<Api["UsageReport"]>} */
const SUMS = {
  Of: (it) =>
    it.day ??
    it.model ??
    it.agent ??
    it.key ??
    (it.client ? `for ${it.client}` : it.ran_on && `on ${it.ran_on}`) ??
    "the rest",
  "#Calls": (it) => number(it.calls),
  "#Tokens in": (it) => number(it.input_tokens),
  "#Tokens out": (it) => number(it.output_tokens),
  "#Credits": (it) => fc(it.cost_micro),
  // Only the owner's host knows what a call cost in money.
  ...(me.as_owner && { "#Money": (it) => dollars(it.money_micro) }),
};

/** @type {Columns<Api["BudgetReport"]>} */
const BUDGET_COLUMNS = {
  Budget: (it) => [h("strong", it.group), h("p.faint", BUDGETS[it.key] ?? it.key)],
  Use: (it) => meter(`${it.group} ${it.key}`, it.spent_micro + it.held_micro, it.limit_micro),
  "#Spent": (it) => `${dollars(it.spent_micro)} of ${dollars(it.limit_micro)}`,
  "#Held": (it) => dollars(it.held_micro),
  Resets: (it) => ago(it.resets_at),
};

/** @param {{ days: string, by: string }} wanted */
const load = ({ days, by }) =>
  Promise.all([
    get("usage/totals", { days: Number(days) }),
    getPage("usage", { days: Number(days), by, limit: MOST_ROWS }),
  ]);

/** @param {Awaited<ReturnType<typeof load>>} data */
function view([totals, { rows, next }]) {
  const calls = [
    table(rows, SUMS, "No calls in this period."),
    next && h("p.faint", `These are ${MOST_ROWS} of more.`),
  ];
  if (!me.as_owner) return calls;
  return [
    h(
      "div.stats",
      stat("Money", dollars(totals.money_micro), `${dollars(totals.money_for_peers_micro)} of it for peers`),
      stat("Earned", fc(totals.earned_micro), "from peers", "#/credits"),
      stat("Spent", fc(totals.spent_micro), "on peers", "#/credits"),
    ),
    section("Calls", calls),
    section("Budgets", table(totals.budgets, BUDGET_COLUMNS, "No group of models has a budget in money.")),
  ];
}

/** @returns {Content} */
export default function () {
  const fields = [field("Period", select("days", PERIODS, "30")), field("By", select("by", GROUPS))];
  const wanted = filters(fields, () => sums.update());
  const sums = live(["tasks", "ledger", "config"], () => load(wanted.values()), view);
  return [header("Usage", `Tokens${me.as_owner ? ", credits and money" : " and credits"}, in UTC days.`), wanted, sums];
}
