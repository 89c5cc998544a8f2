// All that was signed about a task: its order, its entries, and the check of each signature.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fc, number, price, short, time, tokens } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, dialog, facts, row, table } from "../lib/ui.js";

function order({ order, entries }) {
  const { receipt, amount_micro } = entries.find((entry) => entry.receipt);
  return [
    h("h3", "Order"),
    facts({
      From: `${order.client} to ${order.provider}`,
      For: receipt.offer,
      Signed: time(order.placed_at),
      Price: price(receipt.price),
      "At most": `${fc(receipt.cap_micro)}, and ${number(order.max_tokens)} tokens out`,
      "Request hash": h("code", order.request_hash),
    }),
    h("h3", "Receipt"),
    facts({
      Model: receipt.model,
      Usage: tokens(receipt.usage),
      Amount: [
        fc(amount_micro),
        " ",
        order.due_micro === amount_micro ? badge("valid") : `but its counts come to ${fc(order.due_micro)}`,
      ],
      "Answer hash": h("code", receipt.result_hash),
      Disputed: entries.find((entry) => entry.reason)?.reason,
    }),
  ];
}

function proof(one) {
  const columns = {
    Signed: (it) => it.of,
    By: (it) => it.signer,
    Signature: (it) => h("code.faint", it.signature),
    Check: (it) => (it.fault ? [badge("invalid"), " ", it.fault] : badge("valid")),
  };
  const plain = () => facts({ Amount: fc(one.entries[0].amount_micro), Signed: time(one.entries[0].at) });
  return h("div.proof", one.order ? order(one) : plain(), h("h3", "Signatures"), table(one.signatures, columns));
}

const taskLink = ({ part_of }) => part_of && row(h("a.button", { href: path`#/tasks/${part_of}` }, "Open its task"));

export function showReceipt(task) {
  const claim = "This host checked each signature as it sent this. They prove who claimed what, not that a model ran.";
  dialog(`Receipt ${short(task)}`, () =>
    live(
      ["ledger"],
      () => get(path`ledger/${task}/proof`),
      (proofs) => [proofs.map(proof), h("p.faint", claim), taskLink(proofs[0])],
    ),
  );
}
