import { get, patch, path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { amount, check, field, form, formDialog, input, textarea } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { badge, button, confirm, failure, header, row, section, sentence, table, when } from "../lib/ui.js";

/** So that a change made elsewhere to another field stays. */
const changedOf = (values, entry) =>
  Object.fromEntries(Object.entries(values).filter(([name, value]) => value !== entry[name]));

function edit(entry, changed) {
  const fields = [
    field("Text", textarea("content", entry?.content, { required: true })),
    !entry && field("Partition", input("partition"), "Leave it empty for your first agent’s."),
    field("Importance, from 0 to 1", amount("importance", { max: 1, value: entry?.importance ?? 0.5, required: true })),
    field("Pinned, so that it never fades", check("pinned", entry?.pinned)),
  ];
  formDialog(
    entry ? "Edit the entry" : "Add an entry",
    fields,
    "Save",
    async ({ content, partition, importance, pinned }) => {
      const values = { content, importance: Number(importance), pinned: Boolean(pinned) };
      await (entry
        ? patch(path`memory/entries/${entry.id}`, changedOf(values, entry))
        : post("memory", { ...values, partition: partition || null }));
      changed();
      return "Saved.";
    },
  );
}

async function forget(entry, changed) {
  if (await confirm("Delete this entry?", entry.content.slice(0, 300), "Delete"))
    await remove(path`memory/entries/${entry.id}`).then(changed);
}

const PARTITIONS = {
  Partition: (it) => it.name,
  Host: (it) => it.host,
  State: (it) => badge(it.state),
  "#Entries": (it) => number(it.entries),
};

export default async function () {
  const { name } = await get("status");
  // A search can cost credits, so it is made when it is asked for, and not at each reading.
  let found = null;
  const changed = () => {
    found = null;
    search.reset();
  };
  const columns = {
    Entry: (it) => [h("p.plain", it.content), it.pinned && badge("pinned")],
    From: (it) => `${it.partition} on ${it.host}`,
    Updated: (it) => when(it.updated_at),
    Actions: (it) =>
      it.host === name &&
      row(
        button("Edit", () => edit(it, changed), { of: it.id }),
        button("Delete", () => forget(it, changed), { of: it.id }),
      ),
  };
  const fields = [
    field("Question", input("query", { type: "search" })),
    field("Ask the federation too", check("federation")),
  ];
  const search = form(fields, "Search", async ({ query, federation }) => {
    found = query.trim() ? await post("memory/search", { query, limit: 20, federation: Boolean(federation) }) : null;
  });
  search.className = "filters";
  const load = async () => found ?? { hits: await get("memory", { limit: 50 }), notes: [] };
  const none = () =>
    found
      ? "Nothing fits. Try other words."
      : "Nothing is remembered yet. Add an entry, or ask your agent to remember something.";
  return [
    header(
      "Memory",
      "What your agents remember, and what members share.",
      button("Add an entry", () => edit(null, changed), { kind: "primary" }),
    ),
    search,
    live(load, ({ hits, notes }) => [
      notes.map((note) => h("p.note.warn", sentence(note))),
      table(hits, columns, none()),
    ]),
    section(
      "Partitions",
      live(
        () => get("memory/status"),
        ({ partitions, problem }) => [
          problem && failure({ message: problem }),
          table(partitions, PARTITIONS, "The first entry makes one."),
        ],
      ),
    ),
  ];
}
