// @ts-check

import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, fc, short } from "../lib/format.js";
import { field, filters, input, select } from "../lib/forms.js";
import { searched } from "../lib/lists.js";
import { live } from "../lib/live.js";
import { badge, button, confirm, failure, header, meter, section, stat, table, when } from "../lib/ui.js";
import { chart } from "../parts/chart.js";
import { showReceipt } from "../parts/receipt.js";

const PERIODS = [
  ["1", "The last day"],
  ["7", "The last week"],
  ["30", "The last 30 days"],
  ["365", "The last year"],
];
/** @type {Record<string, string>} */
const LIMITS = {
  "earn.maxDaily": "Earned today",
  "earn.maxDailyPerPeer": "Earned from one peer today",
  "earn.maxPerTask": "The dearest task to accept",
  "spend.maxDaily": "Spent today",
  "spend.maxDailyGifts": "Given today",
  "spend.minBalance": "The balance to keep",
};
/** @type {Columns<Api["History"]["by_peer"][number]>} */
const FLOWS = { "#Earned": (it) => fc(it.earned_micro), "#Spent": (it) => fc(it.spent_micro) };

/** @param {Api["AccountReport"]} account */
function mend({ peer, node_id, state, awaits_peer, due_micro }) {
  /** @type {(kind: "resolve" | "waive", title: string, consequence: string) => () => unknown} */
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

/** @type {Columns<Api["AccountReport"]>} */
const ACCOUNTS = {
  Peer: (it) => h("strong", it.peer),
  State: (it) => badge(it.state),
  "#Paid": (it) => fc(it.paid_micro),
  "#Received": (it) => fc(it.received_micro),
  "#Unpaid": (it) => [
    fc(it.due_micro),
    it.owed_micro > 0 && h("p.faint", `and ${fc(it.owed_micro)} by this host`),
    it.disputed_micro > 0 && h("p.faint", `${fc(it.disputed_micro)} disputed`),
  ],
  Actions: mend,
};
/** @type {Columns<Api["LimitReport"]>} */
const LIMIT_COLUMNS = {
  Limit: (it) => LIMITS[it.key] ?? it.key,
  Use: (it) => it.used_micro != null && meter(LIMITS[it.key], it.used_micro + (it.held_micro ?? 0), it.limit_micro),
  "#Amount": (it) => (it.used_micro == null ? fc(it.limit_micro) : `${fc(it.used_micro)} of ${fc(it.limit_micro)}`),
};
/** @type {Columns<Api["EntryReport"]>} */
const ENTRIES = {
  key: (it) => it.hash,
  Entry: (it) => button(`${it.kind} ${short(it.task_id)}`, () => showReceipt(it.task_id), { kind: "link" }),
  From: (it) => it.author,
  To: (it) => it.counterparty,
  Signed: (it) => when(it.at),
  "#Amount": (it) => fc(it.amount_micro),
};

/** @param {Api["Balance"]} credits */
function standing(credits) {
  /** @param {Api["MemberBalance"]} it */
  const flag = (it) =>
    it.overdrawn
      ? `${it.name} has overdrawn, to ${fc(it.balance_micro)}.`
      : `${fc(it.inflated_micro)} of ${it.name}’s balance came from overdrafts.`;
  /** @param {"paid_micro" | "received_micro"} field */
  const sum = (field) => fc(credits.accounts.reduce((total, it) => total + it[field], 0));
  return [
    credits.members.map((it) => failure({ message: `${flag(it)} An admin can revoke that member.` })),
    h(
      "div.stats",
      stat("Balance", fc(credits.balance_micro), `with an allowance of ${fc(credits.allowance_micro)}`),
      stat("Received", sum("received_micro"), "in all"),
      stat("Paid", sum("paid_micro"), "in all"),
      stat("Held", fc(credits.held_micro), "for open orders"),
    ),
    section(
      "Accounts",
      table(credits.accounts, ACCOUNTS, "An account opens with the first task or gift between this host and a peer."),
    ),
    section(
      "Limits",
      table(credits.limits, LIMIT_COLUMNS),
      h("span.faint", `The day’s limits reset ${ago(credits.resets_at)}.`),
    ),
  ];
}

/** @returns {HTMLElement} */
function history() {
  const period = filters(field("Period", select("days", PERIODS, "7")), () => flows.update());
  /** @param {Api["History"]} history */
  const view = ({ balances, by_peer, by_model }) => [
    chart(balances),
    h(
      "div.split",
      section("By peer", table(by_peer, { Peer: (it) => it.name, ...FLOWS }, "No payments in this period.")),
      section("By model", table(by_model, { Model: (it) => it.name, ...FLOWS }, "No receipts in this period.")),
    ),
  ];
  const flows = live(["ledger"], () => get("credits/history", period.values()), view);
  return section("Over time", flows, period);
}

/** @param {Api["AccountReport"][]} accounts */
function entries(accounts) {
  const fields = [
    field("With", select("peer", [["", "Anyone"], ...accounts.map((it) => [it.node_id, it.peer])])),
    field("From", input("since", { type: "date", min: "1971-01-01", max: "9998-12-31" })),
    field("To", input("until", { type: "date", min: "1971-01-01", max: "9998-12-31" })),
  ];
  /** A year that is still being typed bounds nothing. @type {(day: string, time: string) => string | undefined} */
  const at = (day, time) => (day > "1971" ? new Date(`${day}T${time}`).toISOString() : undefined);
  /** @param {Record<string, string>} values */
  const query = ({ peer, since, until }) => ({ peer, since: at(since, "00:00"), until: at(until, "23:59:59.999") });
  /** @param {Api["EntryReport"][]} rows */
  const view = (rows) => table(rows, ENTRIES, "No such entry. A task that runs on a peer, or for one, makes one.");
  return section("Entries", searched(fields, "ledger", view, { topics: ["ledger"], query, size: 30 }));
}

export default async function () {
  const top = header("Credits", "What this host has earned and spent, from books that both sides sign.");
  const credits = (await get("status")).federation && (await get("credits"));
  if (!credits)
    return [
      top,
      h("p.empty", "This host has no books until it is in a ", h("a", { href: "#/federation" }, "federation"), "."),
    ];
  /** An account comes into step with no event to say so. @type {import("../lib/live.js").Topic[]} */
  const topics = ["ledger", "peers", "config", "clock"];
  return [top, live(topics, () => get("credits"), standing), history(), entries(credits.accounts)];
}
