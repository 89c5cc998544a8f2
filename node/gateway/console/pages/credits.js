import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, fc, short } from "../lib/format.js";
import { field, filters, select } from "../lib/forms.js";
import { paged } from "../lib/lists.js";
import { live } from "../lib/live.js";
import { badge, button, confirm, failure, header, meter, section, stat, table, when } from "../lib/ui.js";
import { chart } from "../parts/chart.js";
import { showReceipt } from "../parts/receipt.js";
import { noFederation } from "../parts/setup.js";

const PERIODS = [
  ["1", "The last day"],
  ["7", "The last week"],
  ["30", "The last 30 days"],
  ["365", "The last year"],
];
const LIMITS = {
  "earn.maxDaily": "Earned today",
  "earn.maxDailyPerPeer": "Earned from one peer today",
  "earn.maxPerTask": "The dearest task to accept",
  "spend.maxDaily": "Spent today",
  "spend.minBalance": "The balance to keep",
};
const FLOWS = { "#Earned": (it) => fc(it.earned_micro), "#Spent": (it) => fc(it.spent_micro) };

async function load({ days }) {
  if (!(await get("status")).federation) return null;
  const [credits, history] = await Promise.all([get("credits"), get("credits/history", { days })]);
  // To the minute, or the page would be drawn anew at each reading.
  for (const point of history.balances) point.at = `${point.at.slice(0, 16)}Z`;
  return { credits, history };
}

function mend({ peer, node_id, state, awaits_peer, due_micro }) {
  const change = (kind, title, consequence) => async () =>
    (await confirm(`${title}?`, consequence, title)) && post("credits", { change: kind, peer: node_id });
  if (state === "frozen") {
    const consequence = `This signs a checkpoint at the highest total that you signed. The account opens again once ${peer} has done the same.`;
    return awaits_peer
      ? `waits for ${peer}`
      : button("Resolve", change("resolve", "Resolve the account", consequence), { of: peer });
  }
  return (
    due_micro > 0 &&
    button(
      "Waive",
      change("waive", "Waive what is due", `This gives up the ${fc(due_micro)} that ${peer} has left unpaid.`),
      { of: peer },
    )
  );
}

const ACCOUNTS = {
  Peer: (it) => h("strong", it.peer),
  State: (it) => badge(it.state),
  "#Paid": (it) => fc(it.paid_micro),
  "#Received": (it) => fc(it.received_micro),
  "#Unpaid": (it) => [
    fc(it.due_micro + it.owed_micro),
    it.disputed_micro > 0 && h("p.faint", `${fc(it.disputed_micro)} disputed`),
  ],
  Actions: mend,
};
const LIMIT_COLUMNS = {
  Limit: (it) => LIMITS[it.key] ?? it.key,
  Use: (it) => it.used_micro != null && meter(LIMITS[it.key], it.used_micro + it.held_micro, it.limit_micro),
  "#Amount": (it) => (it.used_micro == null ? fc(it.limit_micro) : `${fc(it.used_micro)} of ${fc(it.limit_micro)}`),
};
const ENTRIES = {
  Entry: (it) => button(`${it.kind} ${short(it.task_id)}`, () => showReceipt(it.task_id), { kind: "link" }),
  From: (it) => it.author,
  To: (it) => it.counterparty,
  Signed: (it) => when(it.at),
  "#Amount": (it) => fc(it.amount_micro),
};

function view({ credits, history }) {
  const sum = (field) => fc(history.by_peer.reduce((total, it) => total + it[field], 0));
  const flag = (it) =>
    it.overdrawn
      ? `${it.name} has overdrawn, to ${fc(it.balance_micro)}.`
      : `${fc(it.inflated_micro)} of ${it.name}’s balance came from overdrafts.`;
  return [
    credits.members.map((it) => failure({ message: `${flag(it)} An admin can revoke that member.` })),
    h(
      "div.stats",
      stat("Balance", fc(credits.balance_micro), `with an allowance of ${fc(credits.allowance_micro)}`),
      stat("Earned", sum("earned_micro"), "in this period"),
      stat("Spent", sum("spent_micro"), "in this period"),
      stat("Held", fc(credits.held_micro), "for open orders"),
    ),
    chart(history.balances),
    h(
      "div.split",
      section("By peer", table(history.by_peer, { Peer: (it) => it.name, ...FLOWS }, "No payments in this period.")),
      section("By model", table(history.by_model, { Model: (it) => it.name, ...FLOWS }, "No receipts in this period.")),
    ),
    section("Accounts", table(credits.accounts, ACCOUNTS, "An account opens when a peer first connects.")),
    section(
      "Limits",
      table(credits.limits, LIMIT_COLUMNS),
      h("span.faint", `The day’s limits reset ${ago(credits.resets_at)}.`),
    ),
  ];
}

const entries = (rows) => table(rows, ENTRIES, "None yet. A task that runs on a peer, or for one, makes the first.");

export default function () {
  let ledger = null;
  const period = filters(field("Period", select("days", PERIODS, "7")), () => books.update());
  const books = live(
    () => load(period.values()),
    (data) => {
      if (!data) return noFederation();
      ledger ??= paged("ledger", entries, { size: 30 });
      return [view(data), section("Entries", ledger)];
    },
  );
  return [header("Credits", "What this host has earned and spent, from books that both sides sign.", period), books];
}
