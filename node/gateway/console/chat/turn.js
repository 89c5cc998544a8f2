// @ts-check
// One turn of a conversation: as it is stored, or while it runs, as its events come.

import { eventsOf, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { copy, markdown } from "../lib/markdown.js";
import { button, failure, row } from "../lib/ui.js";
import { approval } from "../parts/approval.js";
import { settlement } from "../parts/tasks.js";
import { said, toolUse } from "../parts/transcript.js";

const RETRY_MS = 1000;
/** Only the end of a command's output is shown while it runs. */
const OUTPUT_CHARACTERS = 16_000;
/** A terminal's colours, and the states of a progress bar before its last. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: that is what it looks for
const UNSHOWN = /\x1b\[[\d;?]*[A-Za-z]|(?<=^|[\n\r])[^\n\r]*\r(?=[^\n])/g;

/** @typedef {{ edit: (turn: Api["Turn"]) => unknown, retry: (turn: Api["Turn"]) => unknown }} Actions */

/** The parts of an answer, in the order of their events. */
class Answer {
  element = h("div.parts");
  doing = h("p.settlement", "Waiting…");
  #text = "";
  /** The text that is being written. @type {ReturnType<typeof markdown> | null} */
  #prose = null;
  /** The reasoning before it. @type {HTMLElement | null} */
  #thought = null;
  /** What the running command has printed. @type {HTMLElement | null} */
  #output = null;

  /** @type {<Part extends HTMLElement>(part: Part) => Part} */
  #add(part) {
    [this.#prose, this.#thought, this.#output, this.#text] = [null, null, null, ""];
    this.element.append(part);
    return part;
  }

  /** @param {string} lines */
  #showOutput(lines) {
    /** @type {HTMLElement} */
    const output = this.#output ?? this.#add(h("pre.output", { tabindex: 0 }));
    this.#output = fill(output, `${output.textContent}${lines}`.replace(UNSHOWN, "").slice(-OUTPUT_CHARACTERS));
    output.scrollTo(0, output.scrollHeight);
  }

  /** @param {Api["Event"] | Api["TurnStep"]} event */
  take(event) {
    switch (event.type) {
      case "routed":
        fill(this.doing, `Running on ${event.host}…`);
        break;
      case "download":
        fill(this.doing, `Downloading ${event.file}: ${Math.floor((100 * event.done) / (event.total || 1))}%`);
        break;
      case "text":
        this.#prose ??= this.#add(markdown());
        this.#text += event.text;
        this.#prose.write(this.#text);
        break;
      case "reasoning":
        this.#thought ??= this.#add(toolUse("Reasoning", ""));
        this.#thought?.querySelector("pre")?.append(event.text);
        break;
      case "restart":
        this.#prose?.remove();
        this.#prose = null;
        break;
      case "notice":
        this.element.append(h("p.settlement", event.text));
        break;
      case "tool":
        this.#add(toolUse(`Called ${event.tool}`, event.arguments));
        break;
      case "output":
        this.#showOutput(event.text);
        break;
      case "result":
        this.#add(toolUse("Result", event.text));
    }
  }
}

/** @type {(turn: Api["Turn"], actions: Actions) => HTMLElement} */
export function endedTurn(turn, { edit, retry }) {
  const { task, files, asides, steps } = turn;
  const answer = new Answer();
  /** @type {Api["TurnStep"][]} */
  const spoken = steps.length || !task.text ? steps : [{ type: "text", text: task.text }];
  const isThought = (/** @type {Api["Event"]} */ it) => it.type === "reasoning";
  for (const event of [...asides.filter(isThought), ...spoken, ...asides.filter((it) => !isThought(it))])
    answer.take(event);
  const isTold = asides.some((it) => it.type === "notice");
  const controls = row(
    task.text && copy(() => task.text),
    button("Edit", () => edit(turn)),
    button("Retry", () => retry(turn)),
  );
  return h(
    "div.turn",
    said(task.prompt, files),
    h(
      "div.answer",
      answer.element,
      task.truncated && !task.error && !isTold && h("p.settlement", "the answer stops here, at its limit"),
      task.error && failure({ message: task.error }),
      task.files.map((file) => h("p.settlement", `Saved ${file}`)),
      h("div.after", settlement(task), controls),
    ),
  );
}

/** @param {string} task */
function approvalsOf(task) {
  const load = async () => (await get("approvals")).filter((call) => call.task_id === task);
  const backToMessage = () => /** @type {HTMLElement?} */ (document.querySelector(".composer textarea"))?.focus();
  /** @param {Api["Approval"][]} calls */
  const view = (calls) => calls.map((call) => approval(call, backToMessage));
  return live(["approvals"], load, view, { quiet: true });
}

/**
 * Each connection starts from the turn's first event, so one that breaks is simply made again.
 * @type {(turn: Api["Turn"], signal: AbortSignal, ended: () => void) => HTMLElement}
 */
export function runningTurn({ task, files }, signal, ended) {
  const body = h("div.parts");
  const follow = async () => {
    const answer = new Answer();
    if (!body.firstChild) fill(body, answer.element, answer.doing);
    for await (const event of eventsOf(task.task_id, signal)) {
      if (event.type === "finished") return ended();
      // What an earlier connection showed stays until this one has something.
      if (answer.element.parentNode !== body) fill(body, answer.element, answer.doing);
      answer.take(event);
    }
    throw new Error("the stream broke off");
  };
  const keepFollowing = () => follow().catch(() => signal.aborted || setTimeout(keepFollowing, RETRY_MS));
  keepFollowing();
  return h(
    "div.turn",
    said(task.prompt, files),
    h("div.answer", { "aria-busy": "true" }, body, approvalsOf(task.task_id)),
  );
}
