import { get, patch } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, field, form, input, select } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { button, header, section, sentence } from "../lib/ui.js";
import { configFile, saved } from "../parts/config-file.js";

// The label of each common key, and its choices if it has any.
const GROUPS = {
  Answers: {
    "defaults.model": ["Default model"],
    "defaults.maxTokens": ["Longest answer, in tokens"],
    "defaults.limits.credits": ["Most FC for one task"],
    "memory.enabled": ["Agents remember"],
  },
  Federation: {
    "federation.routing": [
      "When a task may leave this host",
      [
        ["auto", "Whenever it needs to"],
        ["ask", "After asking"],
        ["explicit", "Only when it names a peer"],
      ],
    ],
    "federation.economy.peerToolPolicy": ["Trust in a new peer", ["none", "read-only", "safe", "full"]],
    "federation.maxConcurrentTasks": ["Peers’ tasks at once"],
    "federation.discovery.mdns": ["Find members on the local network"],
    "federation.discovery.tailscale": ["Find members by Tailscale"],
  },
  "Limits, in FC": {
    "federation.economy.spend.maxDaily": ["Most to spend in a day"],
    "federation.economy.spend.minBalance": ["Balance to keep"],
    "federation.economy.earn.maxDaily": ["Most to earn in a day"],
    "federation.economy.earn.maxDailyPerPeer": ["Most to earn from one peer in a day"],
    "federation.economy.earn.maxPerTask": ["Dearest task to accept"],
  },
};

const within = (config, key) => key.split(".").reduce((value, part) => value?.[part], config);

function control(key, value, choices) {
  const stored = { "data-stored": JSON.stringify(value ?? null) };
  if (choices) return select(key, choices, value, stored);
  if (typeof value === "boolean") return input(key, { type: "checkbox", checked: value, ...stored });
  return (typeof value === "number" ? amount : input)(key, { value, ...stored });
}

/** Only the sections that the form shows, since others may hold what the page should not get. */
async function sections() {
  const read = async (key) => [key, await get("config", { key })];
  return Object.fromEntries(await Promise.all(["defaults", "memory", "federation"].map(read)));
}

const typedIn = ({ type, value, checked }) =>
  type === "checkbox" ? checked : value === "" ? null : type === "number" ? Number(value) : value;

function withLabels({ message }) {
  const labels = Object.values(GROUPS).flatMap(Object.entries);
  throw new Error(labels.reduce((said, [key, [label]]) => said.replaceAll(`${key}:`, `${label}:`), message));
}

function groups(config) {
  const fields = (group) =>
    Object.entries(group).map(([key, [label, choices]]) => field(label, control(key, within(config, key), choices)));
  return h(
    "div.groups",
    Object.entries(GROUPS).map(([title, group]) => h("fieldset.card", h("legend", title), fields(group))),
  );
}

/** Only the keys that were changed are written, so an edit made elsewhere to another key stays. */
function common() {
  const changed = () => [...element.querySelectorAll("[data-unsaved]")];
  const forget = () => {
    for (const control of changed()) delete control.dataset.unsaved;
  };
  const save = async () => {
    const sent = changed().map((control) => [control, typedIn(control)]);
    const changes = sent.map(([{ name, dataset }, value]) => ({ key: name, was: JSON.parse(dataset.unsaved), value }));
    const said = changes.length ? saved(await patch("config", changes).catch(withLabels)) : "Nothing was changed.";
    for (const [control, value] of sent) {
      // What was typed meanwhile is a new draft.
      if (typedIn(control) === value) delete control.dataset.unsaved;
      else control.dataset.unsaved = JSON.stringify(value);
    }
    await settings.update();
    return said;
  };
  const settings = live(["config"], sections, groups);
  const element = form(
    settings,
    "Save settings",
    save,
    button("Show what is in force", () => element.reset()),
  );
  // A draft remembers the value that it started from.
  element.oninput = ({ target: { dataset } }) => {
    dataset.unsaved ??= dataset.stored;
  };
  element.onreset = forget;
  return element;
}

export default function () {
  const problems = live(
    ["config", "clock"],
    () => Promise.all([get("config/check"), get("status")]),
    ([{ errors, warnings }, status]) => [
      errors.map(note("bad")),
      warnings.map(note("warn")),
      status.warnings.map((warning) => h("p.note.warn", sentence(warning))),
    ],
    { quiet: true },
  );
  return [
    header("Config", "A change takes effect at once, and keeps the file’s comments."),
    problems,
    common(),
    section("The file", configFile("config/file", "hansa.json5")),
  ];
}

const note =
  (tone) =>
  ({ line, key, message }) =>
    h(`p.note.${tone}`, sentence(`${line ? `Line ${line}: ` : ""}${key}: ${message}`));
