// What pages are made of.

import { fill, h } from "./dom.js";
import { ago, time } from "./format.js";
import { inPageWords } from "./wording.js";

const TONES = {
  good: ["done", "ok", "online", "in-sync", "valid", "completed", "passing"],
  busy: ["running", "started", "syncing"],
  warn: ["waiting", "warning", "warn", "interrupted", "behind", "relayed", "denied", "doubtful", "paused"],
  bad: ["failed", "fault", "error", "frozen", "overdrawn", "invalid", "dispute"],
};

/** Hansa's messages put commands between backticks. */
export const sentence = (text) =>
  inPageWords(text)
    .split("`")
    .map((part, place) => (place % 2 ? h("code", part) : part));
export const empty = (...hint) =>
  h(
    "p.empty",
    hint.map((part) => (typeof part === "string" ? sentence(part) : part)),
  );
export const when = (at) => h("time", { datetime: at, title: time(at) }, ago(at));
export const row = (...controls) => h("div.row", controls);
export const chips = (names) =>
  h(
    "ul.chips",
    names.map((name) => h("li", name)),
  );
export const code = (text) => h("pre", { tabindex: 0 }, text);

export const toneOf = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "idle";
export const badge = (word) => h(`span.badge.${toneOf(word)}`, word);

export function header(title, about, ...controls) {
  return h("div.head", h("div", h("h1", title), about && h("p", about)), row(controls));
}

export function section(title, content, ...controls) {
  return h("section", { key: title }, h("div.head", h("h2", title), row(controls)), content);
}

/**
 * `columns` maps each title to a function of an item. A title that starts with `#` holds numbers.
 * A row is told from the others by its first cell's text, unless `key` is among them.
 * @type {<Item>(items: Item[], columns: Columns<Item>, none?: string) => HTMLElement}
 */
export function table(items, { key, ...columns }, none) {
  if (!items.length) return empty(none);
  const cell = (tag, title, content) => {
    const kind = title.startsWith("#") ? ".number" : title === "Actions" ? ".actions" : "";
    return h(tag + kind, { "data-label": title.replace("#", "") }, content);
  };
  const titles = Object.keys(columns).map((title) => cell("th", title, h("span", title.replace("#", ""))));
  const line = (item) => {
    const cells = Object.entries(columns).map(([title, of]) => cell("td", title, of(item)));
    return h("tr", { key: key?.(item) ?? cells[0].textContent }, cells);
  };
  return h("table.list", h("thead", h("tr", titles)), h("tbody", items.map(line)));
}

/** Labels and values, without those that are empty. */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    given.map(([label, value]) => [h("dt", label), h("dd", value)]),
  );
}

export function stat(label, value, about, href) {
  return h(href ? "a.stat" : "div.stat", { href }, h("span", label), h("strong", value), h("span", about));
}

export function meter(label, used, most) {
  return h("meter", { "aria-label": label, value: used, max: most || 1, high: most * 0.8, optimum: 0 });
}

export function failure(error, retry) {
  return h("div.note.bad", { role: "alert" }, h("span", sentence(error.message)), retry && button("Try again", retry));
}

export function toast(text, tone = "good") {
  const note = h(`p.note.${tone}`, { popover: "manual", onclick: () => note.remove() }, sentence(text));
  // All outside an open dialog is inert, and lies beneath it.
  ([...document.querySelectorAll("dialog")].at(-1) ?? fill(document.getElementById("toast"))).append(note);
  note.showPopover();
  setTimeout(() => note.remove(), tone === "bad" ? 12_000 : 4000);
}

/** Runs a change that a control started. Text that it returns is shown, and so is its failure. */
export async function act(control, change, fail = (error) => toast(error.message, "bad")) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    const said = await change();
    if (typeof said === "string") toast(said);
  } catch (error) {
    fail(error);
  }
  control.ariaBusy = null;
}

/** `of` tells apart, for a screen reader, the buttons of one label in a list. */
export function button(label, change, { kind = "plain", of = "" } = {}) {
  const onclick = ({ currentTarget }) => act(currentTarget, change);
  return h(
    `button.${kind}`,
    { key: `${label} ${of}`, type: "button", "aria-label": of ? `${label} ${of}` : null, onclick },
    label,
  );
}

/** `content` is given a function that closes the dialog. */
export function dialog(title, content) {
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() });
  const close = () => {
    box.close();
    box.remove();
  };
  const leave = async (event) => {
    const hasDraft = box.matches("[data-unsaved]") && !box.querySelector("form[aria-busy=true]");
    if (hasDraft) event.preventDefault();
    if (!hasDraft || (await confirm("Discard this?", "What you typed is not saved.", "Discard"))) close();
  };
  // A file field's own `cancel` bubbles.
  box.oncancel = (event) => event.target === box && leave(event);
  fill(
    box,
    h("div.head", h("h2", title), h("button.plain", { type: "button", onclick: leave }, "Close")),
    content(close),
  );
  document.body.append(box);
  box.showModal();
  box.querySelector("input, select, textarea")?.focus();
  return box;
}

export function confirm(title, consequence, label) {
  return new Promise((resolve) => {
    const agree = (close) => {
      resolve(true);
      close();
    };
    const box = dialog(title, (close) => [
      h("p", sentence(consequence)),
      row(button(label, () => agree(close), { kind: "danger" })),
    ]);
    box.addEventListener("close", () => resolve(false));
  });
}
