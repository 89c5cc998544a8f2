// @ts-check
// The dialog that tries a model, and saves it if it answers.

import { get, patch, path, post, put, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { field, formDialog, input, options, select } from "../lib/forms.js";
import { button, row } from "../lib/ui.js";

/** Each provider's label, the group that its models go in, and its usual address. @type {Record<string, string[]>} */
const PROVIDERS = {
  ollama: ["Ollama", "ollama", "http://127.0.0.1:11434"],
  "openai-compat": ["llama.cpp, vLLM or another OpenAI-style server", "lab", "http://127.0.0.1:8080/v1"],
  openai: ["OpenAI", "openai", ""],
  anthropic: ["Anthropic", "anthropic", ""],
  google: ["Google", "gemini", ""],
  embedded: ["A toy model inside Hansa (a 724 MB download)", "local", ""],
};
const EMBEDDED = "HuggingFaceTB/SmolLM2-360M-Instruct";

/** @type {(wanted: string, isFree: (name: string) => boolean) => string} */
function freeName(wanted, isFree) {
  let name = wanted;
  for (let number = 2; !isFree(name); number++) name = `${wanted}${number}`;
  return name;
}

/** Stores a key under a new name, since one that is there may be another server's. @type {(wanted: string, value: string) => Promise<string>} */
async function keep(wanted, value) {
  const taken = (await get("secrets")).map(({ name }) => name.toLowerCase());
  const name = freeName(wanted, (it) => !taken.includes(it));
  await put(path`secrets/${name}`, { value });
  return name;
}

/** @param {Record<string, string>} values */
async function save({ provider, url, key, id }) {
  const server = { provider, apiBaseUrl: url || undefined };
  const { name, embedding, paid } =
    provider === "embedded"
      ? { name: id.split("/").at(-1)?.toLowerCase(), embedding: false, paid: false }
      : await post("models/try", { server: { ...server, apiKey: key || undefined }, id });
  const [groups, usual] = /** @type {[Record<string, any>, unknown]} */ (
    await Promise.all([get("config", { key: "models" }), get("config", { key: "defaults.model" })])
  );
  // A group is one server with one key, and none that is there is changed.
  /** @param {Record<string, unknown>} it */
  const isSame = (it) => it.provider === provider && it.apiBaseUrl === server.apiBaseUrl && !it.apiKey && !key;
  const group = freeName(PROVIDERS[provider][1], (it) => !groups[it] || isSame(groups[it]));
  const known = groups[group];
  if (known?.models?.[`${name}`]) throw new Error(`${group}/${name} is there already`);
  const secret = key && (await keep(group, key));
  const entry = { id, embedding: embedding || undefined };
  const added = { ...server, apiKey: secret ? `\${secret:${secret}}` : undefined, models: { [`${name}`]: entry } };
  /** @type {Api["SettingChange"][]} */
  const changes = [
    known
      ? { key: `models.${group}.models."${name}"`, was: null, value: entry }
      : { key: `models.${group}`, was: null, value: added },
  ];
  if (!usual && !embedding && !paid) changes.push({ key: "defaults.model", was: usual, value: `${group}/${name}` });
  await patch("config", changes).catch(async (error) => {
    if (secret) await remove(path`secrets/${secret}`);
    throw error;
  });
  return `Added ${group}/${name}.`;
}

export function addModel() {
  const provider = select(
    "provider",
    Object.entries(PROVIDERS).map(([name, [label]]) => [name, label]),
  );
  const [url, key] = [input("url", { type: "url" }), input("key", { type: "password" })];
  const [id, found] = [input("id", { required: true, list: "served" }), h("datalist", { id: "served" })];
  const find = button("List its models", async () => {
    const ids = await post("models/served", {
      provider: provider.value,
      apiBaseUrl: url.value || null,
      apiKey: key.value,
    });
    fill(found, options(ids));
    id.value ||= ids[0] ?? "";
    return `It has ${count(ids.length, "model")}.`;
  });
  provider.onchange = () => {
    const isEmbedded = provider.value === "embedded";
    [url.value, id.value] = [PROVIDERS[provider.value][2], isEmbedded ? EMBEDDED : ""];
    for (const control of [url, key, find]) control.disabled = isEmbedded;
  };
  provider.onchange();
  const fields = [
    field("Provider", provider),
    field("Address", url, "Leave it empty for a provider’s own service."),
    field("API key", key, "It is stored sealed, and goes only to that server."),
    field("Model", id, "It is asked one short question before it is saved."),
    found,
    row(find),
  ];
  formDialog("Add a model", fields, "Add model", save);
}
