// @ts-check
// The conversations, to search and to choose from.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, search } from "../lib/forms.js";
import { searched } from "../lib/lists.js";
import { when } from "../lib/ui.js";

/** It stays while one result after another is opened. */
let find = "";

/** @param {string} open The name of the one on the page. */
export function conversationList(open) {
  const words = Object.assign(search(), { value: find });
  /** @param {Api["Conversation"]} it */
  const line = ({ name, title, updated_at }) =>
    h(
      "li",
      { key: name },
      h(
        "a",
        { href: path`#/chat/${name}`, "aria-current": name === open && "page" },
        h("span", title),
        h("small", when(updated_at)),
      ),
    );
  const none = () => h("p.faint", find ? "None holds those words." : "None yet.");
  words.oninput = () => {
    find = words.value;
  };
  const list = searched(
    field("Search conversations", words),
    "conversations",
    (all) => (all.length ? h("ul", all.map(line)) : none()),
    { topics: ["sessions"], query: () => ({ find }), size: 30 },
  );
  return h("aside.conversations", { "aria-label": "Conversations" }, list);
}
