// Builds the elements of Markdown that the host has parsed.

import { post } from "./api.js";
import { h } from "./dom.js";
import { highlight } from "./highlight.js";
import { patch } from "./patch.js";
import { button } from "./ui.js";

const PAUSE_MS = 100;

/** Only the web and mail; no link of a model's leads into the console or runs a script. */
export function outside(href) {
  return /^(https?:\/\/|mailto:)/i.test(href)
    ? { href, title: href, target: "_blank", rel: "noopener noreferrer" }
    : null;
}

/** `link` gives the attributes of a link, or nothing to leave it as text. */
export async function parse(text, { link = outside, headings = false } = {}) {
  const build = (node) => {
    if (typeof node === "string") return node;
    const { tag, href, start, language } = node;
    const children = node.children.map(build);
    if (tag === "a") return link(href) ? h("a", link(href), children) : children;
    if (tag === "thead") return h(tag, h("tr", children));
    if (tag === "th" && !children.length) return h("td");
    if (tag === "table") return h("div.scroll", { tabindex: 0 }, h(tag, children));
    if (tag === "pre")
      return h(
        "div.block",
        h(tag, { tabindex: 0 }, highlight(node.children.join(""), language)),
        copy(() => node.children.join("")),
      );
    // A model's headings are no part of the page's outline.
    return /^h\d$/.test(tag) && !headings ? h("p.heading", children) : h(tag, { start }, children);
  };
  return (await post("markdown", { text })).map(build);
}

export function copy(text, label = "Copy") {
  // The clipboard is closed to a page that came over plain HTTP from another machine.
  return navigator.clipboard && button(label, () => navigator.clipboard.writeText(text()).then(() => "Copied."));
}

/** Shows `text` at once, and as Markdown soon after. `write` puts another text in its place. */
export function markdown(text = "") {
  const element = h("div.prose", { key: text, sealed: true }, h("p.plain", text));
  let [latest, shown, isParsing] = [text, "", false];
  const render = async () => {
    isParsing = true;
    while (shown !== latest) {
      shown = latest;
      patch(element, await parse(shown).catch(() => h("p.plain", shown)));
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    isParsing = false;
  };
  element.write = (next) => {
    latest = next;
    if (!isParsing) render();
  };
  element.write(text);
  return element;
}
