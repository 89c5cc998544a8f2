// @ts-check
// A user's own agents, secrets and chats.

import { get, path, post, put, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, formDialog, input } from "../lib/forms.js";
import { changed, live } from "../lib/live.js";
import { badge, button, confirm, header, row, section, sentence, table, when } from "../lib/ui.js";
import { configFile } from "../parts/config-file.js";

/** @param {string} name */
const reference = (name) => `\${secret:${name}}`;

function setSecret() {
  const fields = [
    field("Name", input("name", { required: true }), `Your settings then read it as \`${reference("NAME")}\`.`),
    field("Value", input("value", { type: "password", required: true }), "It is never shown again."),
  ];
  formDialog("Store a secret", fields, "Store", async (/** @type {Record<string, string>} */ { name, value }) => {
    await put(path`secrets/${name}`, { value });
  });
}

/** @param {string} name */
async function deleteSecret(name) {
  if (await confirm(`Delete ${name}?`, "A chat service that uses it stops.", "Delete"))
    await remove(path`secrets/${name}`);
}

/** @type {Columns<Api["SecretName"]>} */
const SECRETS = {
  Secret: (it) => h("code", reference(it.name)),
  Actions: ({ name }) => button("Delete", () => deleteSecret(name), { of: name }),
};

/** @type {(label: string, of: string, change: () => Promise<unknown>) => Content} */
const pairingButton = (label, of, change) => button(label, () => change().then(() => changed(["config"])), { of });

/** @type {Columns<Api["ChannelReport"]>} */
const CHANNELS = {
  Service: (it) => [h("strong", it.name), it.bot && h("p.faint", it.bot)],
  Status: (it) => [badge(it.state), it.problem && h("p.faint", sentence(it.problem))],
};

/** @type {Columns<Api["PairingRequest"]>} */
const WAITING = {
  Code: (it) => h("code", it.code),
  From: (it) => `${it.asked_by}, in ${it.chat}`,
  Actions: ({ code }) =>
    row(
      pairingButton("Let in", code, () => post(path`pairings/${code}/approve`)),
      pairingButton("Turn away", code, () => post(path`pairings/${code}/deny`)),
    ),
};

/** @type {Columns<Api["PairedChat"]>} */
const PAIRED = {
  Chat: (it) => [h("strong", it.chat), h("p.faint", it.asked_by)],
  Paired: (it) => when(it.paired_at),
  Actions: ({ chat }) => pairingButton("Shut out", chat, () => remove(path`pairings/${chat}`)),
};

/** @param {[Api["ChannelReport"][], Api["Pairings"]]} data */
const chats = ([channels, { waiting, paired }]) => [
  table(
    channels,
    CHANNELS,
    "None. To chat from Telegram, Discord or Matrix, add a bot of your own under `channels` above.",
  ),
  waiting.length > 0 && table(waiting, WAITING),
  paired.length > 0 && table(paired, PAIRED),
];

/** @returns {Content} */
export default () => [
  header("Settings", [
    "Your own agents and chats. The Guide’s page on ",
    h("a", { href: "#/guide/users" }, "users"),
    " lists the keys.",
  ]),
  configFile("me/settings", "Your settings"),
  section(
    "Secrets",
    live(
      ["config"],
      () => get("secrets"),
      (all) => table(all, SECRETS, "None. A bot’s token belongs here."),
    ),
    button("Store a secret", setSecret),
  ),
  section(
    "Chats",
    live(["config", "clock"], () => Promise.all([get("channels"), get("pairings")]), chats),
  ),
];
