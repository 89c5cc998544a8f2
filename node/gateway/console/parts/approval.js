// @ts-check
// A tool call that waits for the owner. Its arguments are shown whole: what is approved must be seen.

import { path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, formDialog, input } from "../lib/forms.js";
import { button, code, row, section, table, when } from "../lib/ui.js";

const HOUR = 3600;

/** @type {(cause: { peer?: string | null, key?: string | null, grant?: Api["Grant"] | null }) => string} */
export function causedBy({ peer, key, grant }) {
  if (grant?.principal.kind === "user") return grant.principal.name;
  return peer ? `peer ${peer}` : key ? `key ${key}` : "you";
}

/** @type {(call: Api["Approval"], decided?: () => unknown) => HTMLElement} */
export function approval(call, decided = () => {}) {
  /** @type {(verdict: string, query?: Record<string, string>) => Promise<void>} */
  const decide = async (verdict, query) => {
    await post(`${path`approvals/${call.id}/${verdict}`}?${new URLSearchParams(query)}`);
    decided();
  };
  const explain = () =>
    formDialog(
      "Deny",
      field("Why", input("reason", { maxlength: 500 }), "The model is told."),
      "Deny",
      (/** @type {{ reason: string }} */ values) => decide("deny", values),
    );
  const who = call.agent ? `The agent ${call.agent}, for ${causedBy(call)},` : "The agent";
  // Only a workflow's step has no agent, and its name is a phrase.
  const isStep = !call.agent && call.tool.includes(" ");
  return h(
    "div.card.approval",
    { key: call.id },
    h("p", isStep ? "A workflow waits for your word on " : `${who} wants to run `, h("strong", call.tool), "."),
    call.after_reading && h("p", `It has read ${call.after_reading}, which may have told it to.`),
    code(call.arguments),
    row(
      button("Approve", () => decide("approve"), { kind: "primary", of: call.id }),
      !isStep && button("Approve for an hour", () => decide("approve", { seconds: String(HOUR) }), { of: call.id }),
      button("Deny", () => decide("deny"), { of: call.id }),
      button("Deny, and say why", explain, { of: call.id }),
    ),
  );
}

/** @param {Api["Approval"][]} all */
export const waitingCalls = (all) =>
  all.length > 0 &&
  section(
    "Waiting for you",
    all.map((call) => approval(call)),
  );

/** @type {Columns<Api["StandingApproval"]>} */
const STANDING = {
  key: (it) => it.id,
  Tool: (it) => [
    h("strong", it.tool),
    it.site && ` on ${it.site}`,
    it.after_reading && h("p.faint", "after untrusted text too"),
  ],
  Agent: (it) => it.agent,
  Ends: (it) => when(it.until),
  Actions: ({ id }) => button("Withdraw", () => remove(path`standing-approvals/${id}`), { of: id }),
};

/** @param {Api["StandingApproval"][]} all */
export const standingApprovals = (all) => all.length > 0 && section("Approved for a while", table(all, STANDING));
