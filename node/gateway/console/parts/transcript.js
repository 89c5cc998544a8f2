// The messages of a session, as a conversation.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";
import { code } from "../lib/ui.js";
import { settlement } from "./tasks.js";

/** @type {(text: string, files?: string[]) => HTMLElement} */
export const said = (text, files = []) =>
  h(
    "div.said",
    h("p.plain", text),
    files.map((name) => h("small", `Attached: ${name}`)),
  );
export const toolUse = (title, text) => h("details.tool", h("summary", title), code(text));

const textOf = ({ content }) =>
  Array.isArray(content) ? content.map((part) => part.text ?? "[an image]").join("\n") : (content ?? "");

/** What only an answer on the screen needs is fetched only then. */
function whenSeen(element, load) {
  const watcher = new IntersectionObserver((seen) => {
    if (!seen.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    load();
  });
  watcher.observe(element);
  return element;
}

function answer(message) {
  const [text, calls] = [textOf(message), message.tool_calls ?? []];
  const body = h("div.prose", h("p.plain", text));
  const element = h(
    "div.answer",
    { key: JSON.stringify(message), sealed: true },
    text && body,
    calls.map((call) => toolUse(`Called ${call.function.name}`, call.function.arguments)),
  );
  return whenSeen(element, async () => {
    body.replaceWith(markdown(text));
    const task = !calls.length && (await get(path`tasks/${message.task_id}`).catch(() => null));
    if (task) element.append(settlement(task));
  });
}

export function message(one) {
  if (one.role === "assistant") return answer(one);
  return one.role === "tool" ? toolUse("Result", textOf(one)) : said(textOf(one));
}
