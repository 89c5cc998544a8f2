// @ts-check
// The conversations, to search and to choose from.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, filters, input } from "../lib/forms.js";
import { paged } from "../lib/lists.js";
import { when } from "../lib/ui.js";

/** It stays while one result after another is opened. */
let find = "";

/** @param {string} open The name of the one on the page. */
export function conversationList(open) {
  const words = input("find", { type: "search", value: find, maxlength: 60 });
  /** @param {Api["Conversation"]} it */
  const line = ({ name, title, updated_at }) =>
    h(
      "li",
      h(
        "a",
        { href: path`#/chat/${name}`, "data-key": name, "aria-current": name === open && "page" },
        h("span", title),
        h("small", when(updated_at)),
      ),
    );
  const none = () => h("p.faint", find ? "None holds those words." : "None yet.");
  const list = paged("conversations", (all) => (all.length ? h("ul", all.map(line)) : none()), {
    query: () => ({ find }),
    size: 30,
  });
  const search = filters(field("Search conversations", words), () => {
    find = words.value;
    list.update();
  });
  return h("aside.conversations", { "aria-label": "Conversations" }, search, list);
}
