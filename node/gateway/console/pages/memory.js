// @ts-check

import { get, patch, path, post, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { amount, check, field, form, formDialog, input, select, textarea } from "../lib/forms.js";
import { paged } from "../lib/lists.js";
import { live } from "../lib/live.js";
import { me } from "../lib/me.js";
import { badge, button, confirm, failure, header, row, section, sentence, table, when } from "../lib/ui.js";

const MOST_HITS = 20;

/** @type {(entry: Api["MemoryEntry"] | null, changed: () => void) => void} */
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
    async (/** @type {Record<string, string>} */ { content, partition, importance, pinned }) => {
      const values = { content, importance: Number(importance), pinned: Boolean(pinned) };
      await (entry
        ? patch(path`memory/entries/${entry.id}`, { ...values, was_updated_at: entry.updated_at })
        : post("memory", { ...values, partition: partition || null }));
      changed();
      return "Saved.";
    },
  );
}

/** @type {(entry: Api["MemoryEntry"], changed: () => void) => Promise<void>} */
async function forget(entry, changed) {
  if (await confirm("Delete this entry?", entry.content.slice(0, 300), "Delete"))
    await remove(path`memory/entries/${entry.id}`).then(changed);
}

/** @type {Columns<Api["MemoryStatus"]["partitions"][number]>} */
const PARTITIONS = {
  Partition: (it) => it.name,
  Host: (it) => it.host,
  State: (it) => badge(it.state),
  "#Entries": (it) => number(it.entries),
};

export default async function () {
  const [{ name }, { partitions }] = await Promise.all([get("status"), get("memory/status")]);
  /** @type {Columns<Api["MemoryEntry"]>} */
  const columns = {
    key: (it) => it.id,
    Entry: (it) => [h("p.plain", it.content), it.pinned && badge("pinned")],
    From: (it) => `${it.partition} on ${it.host}`,
    Updated: (it) => when(it.updated_at),
    Actions: (it) =>
      it.host === name &&
      row(
        button("Edit", () => edit(it, showAll), { of: it.id }),
        button("Delete", () => forget(it, showAll), { of: it.id }),
      ),
  };
  const names = [["", "All"], ...new Set(partitions.map((it) => it.name))];
  const partition = select("partition", names, "", { onchange: () => newest.restart() });
  const none = "Nothing is remembered yet. Add an entry, or ask your agent to remember something.";
  const newest = paged("memory", (all) => table(all, columns, none), {
    topics: ["memory"],
    query: () => ({ partition: partition.value }),
  });
  // A search can cost credits, so it is made when it is asked for, and not at each change.
  const found = h("div");
  /** @param {Content} content */
  const showFound = (content) => {
    newest.hidden = Boolean(content);
    fill(found, content);
  };
  const showAll = () => {
    question.value = "";
    showFound(null);
  };
  const question = input("query", { type: "search", oninput: () => question.value || showAll() });
  const fields = [
    field("Question", question),
    field("Partition", partition),
    me.as_owner && field("Ask the federation too", check("federation")),
  ];
  const search = form(fields, "Search", async (/** @type {Record<string, string>} */ { query, federation }) => {
    if (!query.trim()) return showAll();
    const sought = { query, partition: partition.value || null, limit: MOST_HITS, federation: Boolean(federation) };
    const { hits, notes } = await post("memory/search", sought);
    showFound([
      notes.map((note) => h("p.note.warn", sentence(note))),
      table(hits, columns, "Nothing fits. Try other words."),
      hits.length === MOST_HITS && h("p.faint", `These are the ${MOST_HITS} that fit best.`),
    ]);
  });
  search.className = "filters";
  /** @param {Api["MemoryStatus"]} status */
  const status = ({ partitions, problem }) => [
    problem && failure({ message: problem }),
    table(partitions, PARTITIONS, "The first entry makes one."),
  ];
  return [
    header(
      "Memory",
      "What your agents remember, and what members share.",
      button("Add an entry", () => edit(null, showAll), { kind: "primary" }),
    ),
    search,
    found,
    newest,
    section(
      "Partitions",
      live(["memory", "peers"], () => get("memory/status"), status),
    ),
  ];
}
