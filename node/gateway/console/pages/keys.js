// @ts-check

import { get, path, post, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { fc, micro, number } from "../lib/format.js";
import { amount, field, formDialog, input, select } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { copy } from "../lib/markdown.js";
import { me } from "../lib/me.js";
import { button, code, confirm, dialog, header, row, table, when } from "../lib/ui.js";
import { trustList } from "../parts/trust.js";

/** @type {Record<Api["Scope"], string>} */
const SCOPES = {
  models: "Models",
  agents: "Models, and agents with their tools",
  read: "Reading tasks, sessions, memory and books",
  metrics: "Metrics only",
};

/** The settings of each kind of client that a key can serve. @type {(scope: Api["Scope"], key: string) => Record<string, string>} */
function settings(scope, key) {
  const { origin } = location;
  const bearer = `Authorization: Bearer ${key}`;
  if (scope === "metrics") return { curl: `curl -H "${bearer}" ${origin}/metrics` };
  if (scope === "read") return { curl: `curl -H "${bearer}" ${origin}/api/tasks` };
  const mcp = { mcpServers: { hansa: { url: `${origin}/mcp`, headers: { Authorization: `Bearer ${key}` } } } };
  return {
    OpenAI: `OPENAI_BASE_URL=${origin}/v1\nOPENAI_API_KEY=${key}`,
    Anthropic: `ANTHROPIC_BASE_URL=${origin}\nANTHROPIC_API_KEY=${key}`,
    Ollama: `Host: ${origin}/ollama\n${bearer}`,
    curl: `curl -H "${bearer}" ${origin}/v1/models`,
    ...(scope === "agents" && { MCP: JSON.stringify(mcp, null, 2) }),
  };
}

/** @param {Api["KeyReport"]} report */
function showOnce({ name, scope, key }) {
  const all = settings(scope, key ?? "");
  const [client, shown] = [select("client", Object.keys(all)), h("div")];
  client.onchange = () => fill(shown, code(all[client.value]));
  client.onchange();
  dialog(`The key ${name}`, () => [
    h("p", "It is shown only now."),
    field("Key", input("key", { value: key, readonly: true, class: "mono" })),
    field("Settings for", client),
    shown,
    row(
      copy(() => key, "Copy key"),
      copy(() => all[client.value], "Copy settings"),
    ),
  ]);
}

function create() {
  const fields = [
    field("Name", input("name", { required: true })),
    field(
      "It opens",
      select(
        "scope",
        Object.entries(SCOPES).filter(([scope]) => me.as_owner || scope !== "metrics"),
      ),
    ),
    field("Trust", trustList(), "Which tools its agents get, if it opens any."),
    me.as_owner && field("Most FC in a day", amount("budget"), "Empty: the host’s own limits."),
  ];
  /** @param {{ name: string, scope: Api["Scope"], trust: Api["Trust"] | "", budget: string }} values */
  const save = async ({ name, scope, trust, budget }) =>
    showOnce(
      await post("keys", { name, scope, trust: (scope === "agents" && trust) || null, budget_micro: micro(budget) }),
    );
  formDialog("Make a key", fields, "Make key", save);
}

/** @param {string} name */
async function revoke(name) {
  if (await confirm(`Revoke ${name}?`, "It stops working at once, and its running tasks are cancelled.", "Revoke"))
    await remove(path`keys/${name}`);
}

/** @type {Columns<Api["KeyReport"]>} */
const COLUMNS = {
  Key: (it) => h("strong", it.name),
  Opens: (it) => [SCOPES[it.scope], it.trust && h("p.faint", `trust ${it.trust}`)],
  Made: (it) => when(it.created_at),
  "#A minute": (it) => number(it.rate),
  "#Today": (it) => [fc(it.spent_micro), it.budget_micro != null && ` of ${fc(it.budget_micro)}`],
  Actions: ({ name }) => button("Revoke", () => revoke(name), { of: name }),
};

export default () => [
  header("API keys", "For the programs that use this host.", button("Make a key", create, { kind: "primary" })),
  live(
    ["keys", "ledger"],
    () => get("keys"),
    (/** @type {Api["KeyReport"][]} */ keys) => table(keys, COLUMNS, "No keys yet. Make one for each program."),
  ),
];
