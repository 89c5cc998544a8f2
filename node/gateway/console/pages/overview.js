import { get, isMember, peers, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, fc, number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, button, chips, dialog, failure, header, row, section, sentence, stat, table } from "../lib/ui.js";
import { addModel } from "../parts/add-model.js";
import { standingApprovals, waitingCalls } from "../parts/approval.js";
import { createFederation, formerMember, joinFederation } from "../parts/setup.js";
import { share } from "../parts/share.js";
import { taskTable } from "../parts/tasks.js";

const MOST_RUNNING = 100;
const TOPICS = ["approvals", "config", "ledger", "peers", "tasks", "clock"];

async function load() {
  const [status, members, latest, running, waiting, standing] = await Promise.all([
    get("status"),
    peers(),
    get("tasks", { limit: 5 }),
    get("tasks", { status: "running", limit: MOST_RUNNING }),
    get("approvals"),
    get("standing-approvals"),
  ]);
  const [credits, shares] = await Promise.all([
    status.federation && get("credits"),
    isMember(status) ? get("shares") : [],
  ]);
  // Round trips change all the time, and are not shown here.
  return {
    status,
    members: members.map(({ name, online, offers }) => ({ name, online, offers })),
    latest,
    running,
    waiting,
    standing,
    credits,
    shares,
  };
}

function steps({ status, members, shares }) {
  const hasModel = status.models.length > 0 || members.some((peer) => peer.offers.length);
  const all = [
    [hasModel, "Choose a model", "Run one here, or skip this and use a friend’s.", button("Add a model", addModel)],
    [
      status.federation,
      "Create or join a federation",
      "Members find each other, and keep books that agree.",
      button("Create a federation", createFederation),
      button("Join with an invite", joinFederation),
    ],
    [
      shares.length || (hasModel && !status.models.length),
      "Share something",
      "Nothing is offered until you say so.",
      status.federation && button("Share", share),
    ],
  ];
  const step = ([isDone, title, about, ...controls]) =>
    h("li", h("div", h("strong", title), h("p.faint", about)), isDone ? badge("done") : row(controls));
  return !all.every(([isDone]) => isDone) && section("Get started", h("ol.card.steps", all.map(step)));
}

async function check() {
  const columns = {
    Health: (it) => badge(it.health),
    Of: (it) => it.subject,
    Finding: (it) => [sentence(it.finding), it.next_step && h("p.faint", "Next: ", sentence(it.next_step))],
  };
  const checks = await get("doctor");
  dialog("Health", () => table(checks, columns));
}

function view(data) {
  const { status, members, latest, running, waiting, credits } = data;
  const { federation, problems } = status;
  const isFormer = federation && !isMember(status);
  const faults = problems.length + status.warnings.length;
  const tasks = [...running, ...latest.filter((task) => task.status !== "running")];
  const spent = credits?.limits.find((limit) => limit.key === "spend.maxDaily").used_micro;
  const isPaused = problems.some((problem) => problem.includes("paused"));
  const columns = {
    Member: (peer) => h("strong", peer.name),
    Status: (peer) => badge(peer.online ? "online" : "offline"),
    Offers: (peer) => chips(peer.offers),
  };
  return [
    isFormer && formerMember(federation),
    problems.map((message) => failure({ message })),
    status.warnings.map((warning) => h("p.note.warn", sentence(warning))),
    isPaused && row(button("Resume", () => post("resume"), { kind: "primary" })),
    h(
      "div.stats",
      stat(
        "Health",
        faults ? count(faults, problems.length ? "problem" : "warning") : "Good",
        `${count(status.models.length, "model")} here`,
        "#/logs",
      ),
      stat(
        "Peers online",
        federation ? `${federation.online} of ${federation.peers}` : "None",
        federation?.name ?? "no federation",
        "#/federation",
      ),
      stat(
        "Balance",
        credits ? `${number(Math.trunc(credits.balance_micro / 1e4) / 100, 2)} FC` : "None",
        credits ? `${fc(spent)} spent today` : "no federation",
        "#/credits",
      ),
      stat(
        "Running tasks",
        `${number(running.length)}${running.length < MOST_RUNNING ? "" : "+"}`,
        `${count(waiting.length, "approval")} waiting`,
        "#/tasks",
      ),
    ),
    waitingCalls(waiting),
    standingApprovals(data.standing),
    !isFormer && steps(data),
    isMember(status) &&
      section("Members", table(members, columns, "Nobody else has joined. Invite a friend on the Federation page.")),
    section("Latest tasks", taskTable(tasks, "No tasks yet. Ask something in Chat.")),
  ];
}

export default () => [header("Overview", null, button("Check health", check)), live(TOPICS, load, view)];
