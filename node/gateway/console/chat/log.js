// @ts-check
// The turns of one conversation, kept in step with what the host has stored.

import { get, getPage, unless } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { watch } from "../lib/live.js";
import { button, empty } from "../lib/ui.js";
import { endedTurn, runningTurn } from "./turn.js";

const PAGE = 20;
/** Within this many pixels of the end, the log follows new words. */
const NEAR_END = 60;

export class Log {
  element = h("div.log", { role: "log", "aria-label": "Conversation", tabindex: 0 });
  /** Nothing, until its first turn. @type {Api["Conversation"] | null} */
  conversation = null;
  /** Oldest first. @type {Api["Turn"][]} */
  turns = [];
  #limit = PAGE;
  #closed = new AbortController();
  #reading = Promise.resolve();
  /** By task and status. @type {Map<string, { element: HTMLElement, gone: AbortController }>} */
  #shown = new Map();
  #hint = empty("Ask anything. Each answer says where it ran and what it cost.");
  #older = button("Show earlier turns", () => {
    this.#limit += PAGE;
    return this.read();
  });

  /**
   * @param {string} name
   * @param {import("./turn.js").Actions & { changed: () => void }} listener
   */
  constructor(name, listener) {
    this.name = name;
    this.listener = listener;
    const watcher = watch(["sessions"], () => this.#readIfChanged());
    this.element.append(watcher, this.#older, this.#hint);
    this.#followTheEnd();
  }

  get running() {
    return this.turns.find(({ task }) => task.status === "running");
  }

  /** One reading at a time, so that an older one never has the last word. */
  read() {
    const next = () => this.#read();
    this.#reading = this.#reading.then(next, next);
    return this.#reading;
  }

  close() {
    this.#closed.abort();
  }

  #summary() {
    return get("conversation", { name: this.name }).catch(unless("not-found", null));
  }

  async #readIfChanged() {
    const stored = this.conversation && (await this.#summary());
    const isSame = stored?.last_task === this.turns.at(-1)?.task.task_id;
    if (!stored || !isSame || JSON.stringify(stored) !== JSON.stringify(this.conversation)) await this.read();
  }

  async #read() {
    const { rows, next } = await getPage("conversation/turns", { name: this.name, limit: this.#limit });
    const conversation = rows.length ? await this.#summary() : null;
    [this.conversation, this.turns] = [conversation, rows];
    [this.#older.hidden, this.#hint.hidden] = [!next, rows.length > 0];
    const wanted = new Map(rows.map((turn) => [`${turn.task.task_id} ${turn.task.status}`, turn]));
    for (const [key, { element, gone }] of this.#shown) {
      if (wanted.has(key)) continue;
      element.remove();
      gone.abort();
      this.#shown.delete(key);
    }
    let before = this.#hint;
    for (const [key, turn] of wanted) {
      const shown = this.#shown.get(key) ?? this.#show(turn);
      if (!this.#shown.has(key)) before.after(shown.element);
      this.#shown.set(key, shown);
      before = shown.element;
    }
    this.listener.changed();
  }

  /** @param {Api["Turn"]} turn */
  #show(turn) {
    const gone = new AbortController();
    const isRunning = turn.task.status === "running";
    return {
      element: isRunning
        ? runningTurn(turn, AbortSignal.any([gone.signal, this.#closed.signal]), () => this.read())
        : endedTurn(turn, this.listener),
      gone,
    };
  }

  #followTheEnd() {
    const log = this.element;
    let isAtEnd = true;
    log.onscroll = () => {
      isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END;
    };
    const follow = () => isAtEnd && log.scrollTo(0, log.scrollHeight);
    new MutationObserver(follow).observe(log, { childList: true, subtree: true });
    new ResizeObserver(follow).observe(log);
  }
}
