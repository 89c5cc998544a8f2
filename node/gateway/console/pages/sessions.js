import { get, path, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { field, input } from "../lib/forms.js";
import { paged } from "../lib/lists.js";
import { live } from "../lib/live.js";
import { button, confirm, header, table, when } from "../lib/ui.js";
import { message } from "../parts/transcript.js";

const STEP_MS = 900;

const COLUMNS = {
  Session: (it) => h("a", { href: path`#/sessions/${it.name}/${it.agent}/${it.peer ?? ""}` }, it.name),
  Agent: (it) => it.agent,
  Of: (it) => (it.peer ? `peer ${it.peer}` : "you"),
  Updated: (it) => when(it.updated_at),
  "#Turns": (it) => number(it.turns),
};

/** Shows the messages up to a slider's place, which Replay moves from the first to the last. */
function replay(messages) {
  const parts = messages.map(message);
  const [log, slider] = [
    h("div.transcript", parts),
    input("upto", { type: "range", min: 1, max: parts.length, value: parts.length }),
  ];
  const play = h("button.plain", { type: "button" }, "Replay");
  let timer = null;
  const show = () => {
    for (const [place, part] of parts.entries()) part.hidden = place >= slider.value;
  };
  const pause = () => {
    timer = clearInterval(timer);
    fill(play, "Replay");
  };
  const step = () => {
    slider.stepUp();
    show();
    parts[slider.value - 1].scrollIntoView({ block: "nearest" });
    if (slider.value === slider.max || !log.isConnected) pause();
  };
  play.onclick = () => {
    if (timer) return pause();
    if (slider.value === slider.max) slider.value = 1;
    show();
    timer = setInterval(step, STEP_MS);
    fill(play, "Pause");
  };
  slider.oninput = show;
  return [h("div.filters.replay", play, field("Up to message", slider)), log];
}

function session(name, agent, peer) {
  const which = { name, agent, ...(peer && { peer }) };
  const clear = async () => {
    if (
      !(await confirm(
        "Delete this conversation?",
        "Its messages are gone for good. Its tasks and receipts stay.",
        "Delete",
      ))
    )
      return;
    await remove("session", which);
    location.assign("#/sessions");
  };
  const link = () => h("a.button", { href: path`#/chat/${name}` }, "Continue in Chat");
  const go = !peer && live(() => get("conversation", { name }), link, { quiet: true });
  return [
    header(name, `With the agent ${agent}${peer ? `, for ${peer}` : ""}.`, go, button("Delete", clear)),
    live(() => get("session", which), replay, { still: true }),
  ];
}

export default function (name, agent, peer) {
  if (name) return session(name, agent, peer);
  const list = paged("sessions", (all) => table(all, COLUMNS, "No conversations yet. Start one in Chat."));
  return [header("Sessions", "What each agent remembers: of you, of your chats and keys, and of peers."), list];
}
