// A tool call that waits for the owner. Its arguments are shown whole: what is approved must be seen.

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, code, row } from "../lib/ui.js";

/** @type {(cause: { peer?: string | null, key?: string | null }) => string} */
export const causedBy = ({ peer, key }) => (peer ? `peer ${peer}` : key ? `key ${key}` : "you");

export function approval(call, decided = () => {}) {
  const decide = (verdict) => () => post(path`approvals/${call.id}/${verdict}`).then(decided);
  const who = call.agent ? `The agent ${call.agent}, for ${causedBy(call)},` : "The agent";
  // Only a workflow's step has no agent, and its name is a phrase.
  const isStep = !call.agent && call.tool.includes(" ");
  return h(
    "div.card.approval",
    { key: call.id },
    h("p", isStep ? "A workflow waits for your word on " : `${who} wants to run `, h("strong", call.tool), "."),
    code(call.arguments),
    row(
      button("Approve", decide("approve"), { kind: "primary", of: call.id }),
      button("Deny", decide("deny"), { of: call.id }),
    ),
  );
}
