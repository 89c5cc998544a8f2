// @ts-check
// The editor of a home's config file.

import { get, put } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { editor, form, textarea } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { button } from "../lib/ui.js";

/** @param {Api["Reloaded"]} reply */
export function saved({ warnings, needs_restart }) {
  const notes = warnings.map(({ key, message }) => `${key}: ${message}.`);
  return ["Saved.", ...notes, needs_restart ? "The port and the bind change at the next start." : ""].join(" ").trim();
}

/** @type {(route: "config/file" | "me/settings", label: string) => Content} */
export function configFile(route, label) {
  const text = textarea("text", "", { rows: 22 });
  const elsewhere = h("div");
  /** @type {Api["ConfigFile"] | null} */
  let read = null;
  /** @param {Api["ConfigFile"]} stored */
  const take = (stored) => {
    text.value = stored.text;
    // A text area changes line ends.
    read = { version: stored.version, text: text.value };
    fill(elsewhere);
    text.dispatchEvent(new Event("input"));
  };
  text.oninput = () => text.toggleAttribute("data-unsaved", text.value !== read?.text);
  const reread = async () => take(await get(route));
  /** @param {Api["ConfigFile"]} stored */
  const compare = (stored) => {
    const warning = "The file was changed elsewhere, so your edit cannot be saved over it. Copy what you need.";
    if (!read || text.value === read.text) take(stored);
    else if (stored.version !== read.version)
      fill(elsewhere, h("div.note.warn", { role: "alert" }, h("span", warning), button("Load the new file", reread)));
    return null;
  };
  const watcher = live(["config", "clock"], () => get(route), compare);
  const hint =
    "`(hidden 1)` and the like stand for secrets and comments, which stay on the host. Leave them in place, or type new values.";
  const save = async () => {
    if (!read) throw new Error("mend the file on the host first, with `hansa config edit`");
    // What was typed meanwhile would be replaced by the saved file.
    text.readOnly = true;
    try {
      const reply = await put(route, { text: text.value, version: read.version });
      await reread();
      return saved(reply);
    } finally {
      text.readOnly = false;
    }
  };
  return [watcher, form([editor(label, text, hint), elsewhere], "Check and save", save)];
}
