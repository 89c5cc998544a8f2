// @ts-check

import { get, patch, path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, fc, micro, time } from "../lib/format.js";
import { amount, check, field, formDialog, input, requireUnchanged, select } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { copy } from "../lib/markdown.js";
import { badge, button, confirm, dialog, header, row, sentence, table } from "../lib/ui.js";

/** @typedef {Record<string, string>} Values */

/** @param {Partial<Api["UserTerms"]>} terms */
function termsFields({ co_owner, models, peers, tools, credits_micro = 10e6, money_micro = 0 }) {
  /** @type {(name: string, names?: string[]) => HTMLElement} */
  const list = (name, names = ["*"]) => input(name, { value: names.join(", "), class: "mono" });
  return [
    field("Most FC in a day", amount("credits", { value: credits_micro / 1e6, required: true }), "For peers’ models."),
    field(
      "Most money in a day",
      amount("money", { value: money_micro / 1e6, required: true }),
      "For your paid models.",
    ),
    field("Models", list("models", models), "Such as `ollama/*, lab/small`. `*` is all, and empty is none."),
    field("Peers", list("peers", peers), "The members whose models they may use."),
    field(
      "Tools",
      list("tools", tools),
      "`*` leaves out MCP servers, which run as you. Name those, as in `mcp__notes__*`.",
    ),
    field("Co-owner: they may do all that you may", check("co_owner", co_owner)),
  ];
}

/** @type {(values: Values) => Api["TermsChange"]} */
const termsOf = ({ co_owner, models, peers, tools, credits, money }) => ({
  co_owner: Boolean(co_owner),
  models: models.split(","),
  peers: peers.split(","),
  tools: tools.split(","),
  credits_micro: micro(credits),
  money_micro: micro(money),
});

/** @param {Api["Invited"]} invited */
function showLink({ name, url, other_urls, link_expires_at }) {
  const link = input("link", { value: url, readonly: true, class: "mono" });
  const origins = [url, ...other_urls].map((it) => [it, new URL(it).origin]);
  const choose = (/** @type {{ target: HTMLSelectElement }} */ { target }) =>
    Object.assign(link, { value: target.value });
  const onlyHere = "Only the host’s machine can open it. Other machines need `gateway.bind`, and HTTPS or a tailnet.";
  dialog(`The link for ${name}`, () => [
    h("p", `With it they choose a password. It works once, until ${time(link_expires_at)}, and is shown only now.`),
    field("Link", link),
    other_urls.length
      ? field("By the address", select("origin", origins, url, { onchange: choose }))
      : h("p.note.warn", sentence(onlyHere)),
    row(copy(() => link.value, "Copy link")),
  ]);
}

async function add() {
  const mayLeave = (await get("config", { key: "federation.routing" })) === "auto";
  const fields = [field("Name", input("name", { required: true })), termsFields({ peers: mayLeave ? ["*"] : [] })];
  formDialog("Add a user", fields, "Add user", async (/** @type {Values} */ values) =>
    showLink(await post("users", { name: values.name, terms: termsOf(values) })),
  );
}

/** @param {Api["UserReport"]} user */
const edit = ({ name, terms }) =>
  formDialog(`What ${name} gets`, termsFields(terms), "Save", async (/** @type {Values} */ values) => {
    requireUnchanged(terms, (await get("users")).find((it) => it.name === name)?.terms);
    await patch(path`users/${name}`, termsOf(values));
  });

/** @param {string} name */
async function reset(name) {
  if (await confirm(`Reset ${name}’s password?`, "Their logins end. You get a new link for them.", "Reset"))
    showLink(await post(path`users/${name}/reset`));
}

/** @param {string} name */
async function clearCodes(name) {
  if (await confirm(`Clear ${name}’s authenticator?`, "Their password alone then lets them in.", "Clear"))
    await remove(path`users/${name}/totp`);
}

/** @param {Api["UserReport"]} user */
function takeOut({ name, folder }) {
  const fields = [
    h("p", "Their logins, keys, schedules and tasks end at once."),
    field("Erase all that they have stored", check("erase")),
  ];
  formDialog(`Remove ${name}?`, fields, "Remove", async (/** @type {Values} */ { erase }) => {
    await remove(path`users/${name}`, { erase: Boolean(erase) });
    return erase ? `Removed and erased ${name}.` : `Removed ${name}. What they stored stays in \`${folder}\`.`;
  });
}

/** @type {Columns<Api["UserReport"]>} */
const COLUMNS = {
  key: (it) => it.name,
  User: (it) => [h("strong", it.name), it.terms.co_owner && h("p.faint", "co-owner")],
  Login: (it) =>
    it.problem
      ? [badge("fault"), h("p.faint", it.problem)]
      : !it.has_password
        ? "invited"
        : it.has_totp
          ? "password and code"
          : "password",
  "#Credits today": (it) => `${fc(it.spent_micro)} of ${fc(it.terms.credits_micro)}`,
  "#Money today": (it) => `${dollars(it.money_spent_micro)} of ${dollars(it.terms.money_micro)}`,
  Actions: (it) =>
    h(
      "div.row.wraps",
      button("Change", () => edit(it), { of: it.name }),
      button("New link", () => reset(it.name), { of: it.name }),
      it.has_totp && button("Clear codes", () => clearCodes(it.name), { of: it.name }),
      button("Remove", () => takeOut(it), { of: it.name }),
    ),
};

/** @returns {Content} */
export default () => [
  header(
    "Users",
    "The other people who use this host. Each has a home of their own.",
    button("Add a user", add, { kind: "primary" }),
  ),
  live(
    ["users", "tasks"],
    () => get("users"),
    (users) => table(users, COLUMNS, "Nobody but you uses this host."),
  ),
];
