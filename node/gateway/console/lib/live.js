// @ts-check
// Parts of a page that keep themselves up to date, and the socket that tells them when.

import { get, Refusal, socket } from "./api.js";
import { h } from "./dom.js";
import { patch } from "./patch.js";

/**
 * What a part shows. `clock` is for what changes with no event: round trips, and files on the disk.
 * @typedef {Api["Topic"] | "clock"} Topic
 * @typedef {HTMLElement & { update: () => Promise<void> }} Live
 */

const CLOCK_MS = 5000;
const RETRY_MS = 1000;
/** Pages say how long ago things were. */
const REDRAW_MS = 60_000;

/** The parts that are on the page. @type {Set<LivePart>} */
const shown = new Set();

class LivePart extends HTMLElement {
  /** @type {Topic[]} */
  topics = [];
  read = async () => {};
  draw = () => {};
  hasFailed = false;
  /** Whether it has changed since it was last read. */
  isStale = false;
  /** @type {Promise<void> | null} */
  #reading = null;

  connectedCallback() {
    shown.add(this);
    this.update();
  }

  disconnectedCallback() {
    shown.delete(this);
  }

  /** One reading at a time, so that an older one never has the last word. */
  update() {
    this.isStale = true;
    this.#reading ??= this.#catchUp();
    return this.#reading;
  }

  async #catchUp() {
    this.ariaBusy = "true";
    while (this.isStale) {
      this.isStale = false;
      this.hasFailed = await this.read().then(
        () => false,
        () => true,
      );
    }
    this.#reading = null;
    this.ariaBusy = "false";
  }
}
customElements.define("live-part", LivePart);

/** An element that calls `read` when it comes onto the page, and after each change of its topics. @type {(topics: Topic[], read: () => Promise<void>) => LivePart} */
export const watch = (topics, read) =>
  Object.assign(h("live-part.live", { "aria-busy": "true", sealed: true }), { topics, read });

/**
 * Shows `view(await load())`, and again when one of `topics` has changed. One that is `quiet` shows only data.
 * @template Data
 * @param {Topic[]} topics
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Content} view
 * @returns {Live}
 */
export function live(topics, load, view, { quiet = false } = {}) {
  let drawn = "";
  const part = watch(topics, async () => {
    try {
      const data = await load();
      const json = JSON.stringify(data);
      part.draw = () => patch(part, view(data));
      if (json !== drawn) part.draw();
      drawn = json;
    } catch (error) {
      // While the host is away, what was last read stays; and a draft always does.
      if (!quiet && (error instanceof Refusal || !drawn) && !part.querySelector("[data-unsaved]")) {
        drawn = "";
        part.draw = () => patch(part, h("p.note.bad", `This cannot be shown: ${Object(error).message}.`));
        part.draw();
      }
      throw error;
    }
  });
  patch(part, !quiet && h("p.empty", "Loading…"));
  return part;
}

/** A tab in the background reads them only when it comes back. @param {(part: LivePart) => boolean} isChanged */
function readAgain(isChanged) {
  for (const part of shown) {
    part.isStale ||= isChanged(part);
    if (part.isStale && !document.hidden) part.update();
  }
}

/** @param {Topic[]} topics */
export const changed = (topics) => readAgain((part) => part.topics.some((topic) => topics.includes(topic)));

/** @param {HTMLElement} offline */
function listen(offline) {
  const topics = socket("topics");
  topics.onopen = () => {
    offline.hidden = true;
    readAgain(() => true);
  };
  topics.onmessage = ({ data }) => changed(JSON.parse(data));
  topics.onclose = () => {
    offline.hidden = false;
    // A socket does not say why it was refused. This leads to the login, if that is why.
    get("status").catch(() => {});
    setTimeout(() => listen(offline), RETRY_MS);
  };
}

/** @param {HTMLElement} offline What to show while the host is away. */
export function follow(offline) {
  listen(offline);
  setInterval(() => readAgain((part) => part.hasFailed || part.topics.includes("clock")), CLOCK_MS);
  setInterval(() => {
    for (const part of shown) part.draw();
  }, REDRAW_MS);
  document.addEventListener("visibilitychange", () => readAgain(() => false));
}
