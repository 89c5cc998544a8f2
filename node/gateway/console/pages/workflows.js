import { get, path, post, put, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { editor, field, form, formDialog, input, textarea } from "../lib/forms.js";
import { paged } from "../lib/lists.js";
import { live } from "../lib/live.js";
import { button, confirm, failure, header, section, table } from "../lib/ui.js";
import { graph } from "../parts/graph.js";
import { runTable, showRun } from "../parts/runs.js";

const PAUSE_MS = 300;
const FIRST = `inputs:
  topic:
steps:
  - id: draft
    prompt: Write a paragraph about {{ inputs.topic }}.
  - id: check
    approve: "Go on with this draft? {{ steps.draft.text }}"
  - id: shorten
    prompt: "Say this in one sentence: {{ steps.draft.text }}"
`;

async function run(name, source) {
  const outline = await post("workflows/check", { source });
  const start = async (inputs) => showRun((await post("runs", { name, source, inputs })).run_id, outline);
  const typed = (value) => (value === null || typeof value === "string" ? value : JSON.stringify(value));
  const fields = Object.entries(outline.inputs).map(([input, value]) =>
    field(input, textarea(input, typed(value), { rows: 2, required: value === null })),
  );
  return fields.length ? formDialog(`Run ${name}`, fields, "Start", start) : start({});
}

async function edit(name) {
  const read = async () => (await get(path`workflows/files/${name}`)).source;
  let stored = await read();
  const source = textarea("source", stored, { rows: 18 });
  const steps = h("div");
  let timer = null;
  const check = async () => {
    const checked = source.value;
    const outcome = await post("workflows/check", { source: checked }).then((outline) => graph(outline.steps), failure);
    if (checked === source.value) fill(steps, outcome);
  };
  source.oninput = () => {
    source.toggleAttribute("data-unsaved", source.value !== stored);
    clearTimeout(timer);
    timer = setTimeout(check, PAUSE_MS);
  };
  await check();
  const drop = async () => {
    if (
      !(await confirm(
        `Delete ${name}?`,
        "Its file is gone for good, and a schedule that names it will fail.",
        "Delete",
      ))
    )
      return;
    await remove(path`workflows/files/${name}`);
    delete source.dataset.unsaved;
    location.assign("#/workflows");
  };
  const save = async () => {
    const [text, isStale] = [source.value, (await read()) !== stored];
    if (isStale && !(await confirm("Replace it?", "The file was changed elsewhere since you opened it.", "Replace")))
      return;
    await put(path`workflows/files/${name}`, { source: text });
    stored = text;
    source.oninput();
    return "Saved.";
  };
  const controls = [button("Run", () => run(name, source.value)), button("Delete", drop)];
  const about = [
    "It is checked as you type. The ",
    h("a", { href: "#/guide/workflows" }, "guide"),
    " lists what a step can hold.",
  ];
  return [header(name, about), form([steps, editor(`workflows/${name}`, source)], "Save", save, controls)];
}

function create() {
  formDialog(
    "New workflow",
    field("Name", input("name", { required: true }), "Letters, digits, hyphens and underscores."),
    "Create",
    async ({ name }) => {
      const file = `${name.trim()}.yaml`;
      if (!(await get("workflows/files")).includes(file)) await put(path`workflows/files/${file}`, { source: FIRST });
      location.assign(path`#/workflows/${file}`);
    },
  );
}

const COLUMNS = {
  Workflow: (name) => h("a", { href: path`#/workflows/${name}` }, name),
  Actions: (name) =>
    button("Run", async () => run(name, (await get(path`workflows/files/${name}`)).source), { of: name }),
};

export default function (name) {
  if (name) return edit(name);
  return [
    header(
      "Workflows",
      "Steps for agents and peers, from the home’s workflows folder.",
      button("New workflow", create, { kind: "primary" }),
    ),
    live(
      ["clock"],
      () => get("workflows/files"),
      (names) => table(names, COLUMNS, "No workflows yet. A new one starts from an example."),
    ),
    section(
      "Latest runs",
      paged("runs", (runs) => runTable(runs, "None yet. Each run shows here, with its steps."), {
        topics: ["runs"],
        size: 10,
      }),
    ),
  ];
}
