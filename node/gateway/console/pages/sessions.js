// @ts-check

import { get, path, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { field, input, search } from "../lib/forms.js";
import { paged, searched } from "../lib/lists.js";
import { live } from "../lib/live.js";
import { me } from "../lib/me.js";
import { button, confirm, header, table, when } from "../lib/ui.js";
import { message } from "../parts/transcript.js";

const STEP_MS = 900;
const MESSAGES = 100;

/** @param {Api["SessionReport"]} it */
const addressOf = (it) => path`#/sessions/${it.name}/${it.agent}/${it.peer ?? ""}`;

/** @param {Api["Principal"]} [principal] */
function askerOf(principal) {
  if (principal?.kind === "chat") return principal.chat;
  if (principal?.kind === "key") return `key ${principal.name}`;
  return principal?.kind === "automation" ? principal.name : "you";
}

/** @type {Columns<Api["SessionReport"]>} */
const COLUMNS = {
  key: addressOf,
  Session: (it) => [h("a", { href: addressOf(it) }, it.title || it.name), it.title && h("p.faint", it.name)],
  Agent: (it) => it.agent,
  Of: (it) => (it.peer ? `peer ${it.peer}` : askerOf(it.grant?.principal)),
  Updated: (it) => when(it.updated_at),
  "#Turns": (it) => number(it.turns),
};

/** A slider that hides the later messages within `list`, and a button that moves it from the first to the last. @param {HTMLElement} list */
function replay(list) {
  const slider = input("upto", { type: "range", min: 1, max: 100, value: 100 });
  const play = h("button.plain", { type: "button" }, "Replay");
  const parts = () => /** @type {HTMLElement[]} */ ([...list.querySelectorAll(".transcript > *")]);
  /** @type {number | undefined} */
  let timer;
  /** @param {number} count */
  const show = (count) => {
    for (const [place, part] of parts().entries()) part.hidden = place >= count;
  };
  const pause = () => {
    clearInterval(timer);
    timer = undefined;
    fill(play, "Replay");
  };
  const step = () => {
    const next = parts().findIndex((part) => part.hidden);
    if (next < 0 || !list.isConnected) return pause();
    show(next + 1);
    slider.value = (100 * (next + 1)) / parts().length;
    parts()[next].scrollIntoView({ block: "nearest" });
  };
  play.onclick = () => {
    if (timer) return pause();
    if (!parts().some((part) => part.hidden)) show(1);
    timer = setInterval(step, STEP_MS);
    fill(play, "Pause");
  };
  slider.oninput = () => show(Math.ceil((slider.value * parts().length) / 100));
  return h("div.filters.replay", play, field("How far", slider));
}

/** @param {{ name: string, agent?: string, peer?: string }} which */
function session(which) {
  const { name, agent, peer } = which;
  const clear = async () => {
    const loss = "Its messages are gone for good. Its tasks and receipts stay.";
    if (!(await confirm("Delete this conversation?", loss, "Delete"))) return;
    await remove("session", which);
    location.assign("#/sessions");
  };
  /** @param {Api["Turn"][]} turns */
  const link = (turns) => turns.length > 0 && h("a.button", { href: path`#/chat/${name}` }, "Continue in Chat");
  const go = !peer && live(["sessions"], () => get("conversation/turns", { name, limit: 1 }), link, { quiet: true });
  const list = paged("session", (all) => h("div.transcript", all.map(message)), {
    topics: ["sessions"],
    query: () => which,
    size: MESSAGES,
  });
  const about = agent && `With the agent ${agent}${peer ? `, for ${peer}` : ""}.`;
  return [header(name, about, go, button("Delete", clear)), replay(list), list];
}

/** @type {(name?: string, agent?: string, peer?: string) => Content} */
export default function (name, agent, peer) {
  if (name) return session({ name, agent, peer });
  const none = "No such session. Start one in Chat, which also searches what was said.";
  return [
    header(
      "Sessions",
      `What each agent remembers of you, your chats and your keys${me.as_owner ? ", and of peers" : ""}.`,
    ),
    searched(field("Name", search("name")), "sessions", (all) => table(all, COLUMNS, none), {
      topics: ["sessions"],
      query: ({ name }) => ({ name }),
    }),
  ];
}
