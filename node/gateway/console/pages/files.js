// @ts-check

import { get, getFile, path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { base64, download, MAX_FILE_BYTES } from "../lib/files.js";
import { number } from "../lib/format.js";
import { field, input, select } from "../lib/forms.js";
import { changed, live } from "../lib/live.js";
import { button, confirm, header, table, toast, when } from "../lib/ui.js";

const reread = () => changed(["clock"]);

/** @type {(agent: string, folders: string[]) => string} */
const addressOf = (agent, folders) => path`#/files/${agent}/${folders.join("/")}`;

/** @type {(agent: string, folders: string[]) => Columns<Api["FolderEntry"]>} */
function columns(agent, folders) {
  /** @param {string} name */
  const place = (name) => ({ agent, path: [...folders, name].join("/") });
  /** @param {string} name */
  const drop = async (name) =>
    (await confirm(`Delete ${name}?`, "It is gone for good.", "Delete")) && remove("file", place(name)).then(reread);
  return {
    Name: ({ name, is_folder }) =>
      is_folder
        ? h("a", { href: addressOf(agent, [...folders, name]) }, `${name}/`)
        : button(name, async () => download(name, await getFile(place(name))), { kind: "link" }),
    Changed: (it) => it.changed_at && when(it.changed_at),
    "#Bytes": (it) => !it.is_folder && number(it.bytes),
    Actions: ({ name }) => button("Delete", () => drop(name), { of: name }),
  };
}

/** @type {(agent: string, folders: string[]) => HTMLElement} */
function picker(agent, folders) {
  /** @param {File[]} files */
  const upload = async (files) => {
    for (const file of files) {
      if (file.size > MAX_FILE_BYTES)
        throw new Error(`${file.name} is larger than 4 MiB, so it and those after it were not added`);
      await post("file", { agent, file: { name: [...folders, file.name].join("/"), base64: await base64(file) } });
    }
    return "Added.";
  };
  const element = input("files", { type: "file", multiple: true });
  element.onchange = async () => {
    const chosen = [...element.files];
    element.value = "";
    await upload(chosen).then(toast, (error) => toast(error.message, "bad"));
    reread();
  };
  return element;
}

/**
 * @param {string} [wanted] The agent.
 * @param {string} [folder]
 */
export default async function (wanted, folder = "") {
  const agents = (await get("agents")).map(({ id }) => id);
  const [agent, folders] = [wanted ?? agents[0], folder.split("/").filter(Boolean)];
  const whose = select("agent", agents, agent);
  whose.onchange = () => location.assign(addressOf(whose.value, []));
  const trail = ["workspace", ...folders].map((name, depth) => [
    h("a", { href: addressOf(agent, folders.slice(0, depth)) }, name),
    " / ",
  ]);
  /** @param {Api["FolderEntry"][]} entries */
  const view = (entries) => table(entries, columns(agent, folders), "This folder is empty.");
  return [
    header("Files", trail),
    h("div.filters", field("Agent", whose), field("Add files", picker(agent, folders))),
    live(["tasks", "clock"], () => get("files", { agent, path: folder }), view),
  ];
}
