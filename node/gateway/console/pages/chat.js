import { get, path, peers } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { field, input, options, select, textarea } from "../lib/forms.js";
import { act, button, empty, header, row } from "../lib/ui.js";
import { message, said } from "../parts/transcript.js";
import { Turn } from "../parts/turn.js";

const MAX_FILE_BYTES = 4 << 20;

/** It outlives the page, so that an answer goes on while another page is read. */
let chat = null;

async function attach(files) {
  if (files.reduce((sum, file) => sum + file.size, 0) > MAX_FILE_BYTES)
    throw new Error("Files may hold 4 MiB together.");
  const read = (file) =>
    new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve({ name: file.name, base64: reader.result.split(",").at(-1) });
      reader.onerror = () => reject(reader.error);
      reader.readAsDataURL(file);
    });
  return Promise.all(files.map(read));
}

async function choices() {
  const [agents, models, members] = await Promise.all([get("agents"), get("models"), peers()]);
  const online = members.filter((peer) => peer.online);
  const lent = online.flatMap((peer) =>
    peer.offers.filter((offer) => offer.startsWith("agent:")).map((offer) => `${offer.slice(6)}@${peer.name}`),
  );
  return {
    agent: [["", "Any"], ...agents.map((agent) => agent.id), ...lent],
    model: [["", "The agent’s own"], ...new Set(models.filter((model) => !model.embedding).map((model) => model.name))],
    peer: [["", "Any"], ...online.map((peer) => peer.name)],
  };
}

/** Keeps the newest words in sight, unless the reader has scrolled up. */
function following(log) {
  let isAtEnd = true;
  log.onscroll = () => {
    isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
  };
  const follow = () => isAtEnd && log.scrollTo(0, log.scrollHeight);
  new MutationObserver(follow).observe(log, { childList: true, subtree: true });
  // Coming back to the page would otherwise start at the top.
  new ResizeObserver(follow).observe(log);
  return log;
}

function open(session, history) {
  const hint = empty("Ask anything. Each answer says where it ran and what it cost.");
  const log = following(
    h(
      "div.log",
      { role: "log", "aria-label": "Conversation", tabindex: 0 },
      history.length ? history.map(message) : hint,
    ),
  );
  const text = textarea("text", "", {
    rows: 2,
    required: true,
    "aria-label": "Message",
    placeholder: "Message. Shift+Enter starts a new line.",
  });
  const files = input("files", { type: "file", multiple: true, "aria-label": "Attach files" });
  const [send, stop] = [
    h("button.primary", { type: "submit" }, "Send"),
    h("button.danger", { type: "button", hidden: true }, "Stop"),
  ];
  const lists = { agent: select("agent", []), model: select("model", []), peer: select("peer", []) };

  const ask = async () => {
    const chosen = Object.entries(lists)
      .filter(([, list]) => list.value)
      .map(([name, list]) => [name, list.value]);
    // With no model named, the session would keep its last one, whatever the list shows.
    const named = { model: "default", ...Object.fromEntries(chosen) };
    const task = { text: text.value, session, files: await attach([...files.files]), ...named };
    const turn = new Turn(task);
    hint.remove();
    log.append(
      said(
        task.text,
        task.files.map((file) => file.name),
      ),
      turn.element,
    );
    window.history.replaceState(null, "", task.agent ? path`#/chat/${session}/${task.agent}` : path`#/chat/${session}`);
    [text.value, send.hidden, stop.hidden, stop.onclick] = ["", true, false, () => turn.stop()];
    // What the host did not take is not lost.
    if (await turn.ended) files.value = "";
    else text.value ||= task.text;
    if (document.activeElement === stop) text.focus();
    [send.hidden, stop.hidden] = [false, true];
  };
  const onsubmit = (event) => {
    event.preventDefault();
    act(composer, ask);
  };
  const composer = h("form.composer", { onsubmit }, text, row(files, send, stop));
  text.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  };
  const again = button("New chat", () => location.assign(`#/chat/${newName()}`));
  const fields = [field("Agent", lists.agent), field("Model", lists.model), field("Peer", lists.peer)];
  return {
    session,
    lists,
    element: h("div.chat", header("Chat", null, again), h("div.filters", fields), log, composer),
  };
}

const unlessNew = (error) => (error.kind === "not-found" ? [] : Promise.reject(error));
const newName = () => `web-${Date.now().toString(36)}`;

export default async function (name, agent) {
  if (!chat || (name && name !== chat.session)) {
    const history = name ? await get("session", { name, agent }).catch(unlessNew) : [];
    chat = open(name ?? newName(), history);
  }
  for (const [kind, all] of Object.entries(await choices())) {
    fill(chat.lists[kind], options(all, (kind === "agent" && agent) || chat.lists[kind].value));
  }
  return chat.element;
}
