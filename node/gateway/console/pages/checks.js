// @ts-check

import { get, ifMember, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { download } from "../lib/files.js";
import { number } from "../lib/format.js";
import { field, formDialog, input } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { badge, button, confirm, dialog, facts, header, row, sentence, table } from "../lib/ui.js";

/** @param {Api["SpotCheck"]} check */
async function probe({ peer, model }) {
  const cost = "This orders and pays for six answers to made-up prompts. That is a weaker test than your own tasks.";
  if (await confirm(`Probe ${model} on ${peer}?`, cost, "Probe")) await post("spot-checks/probe", { peer, model });
}

/** @param {Api["SpotCheck"]} check */
async function clear({ peer, model }) {
  const loss = "Its verdict and its evidence are gone, and it gets your tasks again.";
  if (await confirm(`Clear ${model} on ${peer}?`, loss, "Clear")) await post("spot-checks/clear", { peer, model });
}

/** @param {Api["SpotCheck"]} check */
async function saveEvidence({ peer, model }) {
  download(`${peer}.evidence`, new Blob([(await post("spot-checks/evidence", { peer, model })).text]));
  return "It holds prompts and answers, so send it only to someone who may read them.";
}

/** @param {Api["Recheck"]} found */
const recheck = (found) =>
  facts({
    Offer: `${found.model} on ${found.peer}`,
    "Picked by": found.said_by,
    Missed: `${found.misses} of ${found.checked}`,
    "Checked by": found.checked_by.join(" and "),
    Copy: found.checked > 0 && (found.same_copy ? "the one that it states" : "maybe another, so a miss proves less"),
    Why: found.reasons.length > 0 && found.reasons.map((reason) => h("p", reason)),
  });

function verify() {
  const file = field(
    "File",
    input("file", { type: "file", required: true }),
    "It is checked again, on your own copy of the model.",
  );
  formDialog("Check evidence", file, "Check", async (/** @type {{ file: File }} */ { file }) => {
    const found = await post("spot-checks/verify", { text: await file.text() });
    dialog("The evidence", () => recheck(found));
  });
}

/** @param {Api["SpotCheck"]} it */
function actions(it) {
  const of = `${it.model} on ${it.peer}`;
  return (
    !it.said_by &&
    row(
      it.traces && it.verdict !== "failed" && button("Probe", () => probe(it), { of }),
      it.misses > 0 && [button("Evidence", () => saveEvidence(it), { of }), button("Clear", () => clear(it), { of })],
    )
  );
}

/** @type {Columns<Api["SpotCheck"]>} */
const COLUMNS = {
  key: (it) => `${it.model} ${it.peer} ${it.said_by}`,
  Offer: (it) => [
    h("strong", `${it.model} on ${it.peer}`),
    h("p.faint", [it.engine, it.quantization, it.digest].filter(Boolean).join(" ")),
  ],
  Verdict: (it) => [badge(it.verdict), h("p.faint", sentence(it.reason))],
  "#Checked": (it) => [number(it.checked), it.due > 0 && h("p.faint", `${it.due} due`)],
  "#Misses": (it) => number(it.misses),
  "#No trace": (it) => it.tasks > 0 && `${Math.ceil((100 * it.untraced) / it.tasks)}%`,
  Actions: actions,
};

export default () => [
  header(
    "Spot checks",
    [
      "Whether members run the models that they bill for. The ",
      h("a", { href: "#/guide/spot-checks" }, "guide"),
      " says how.",
    ],
    button("Run those that are due", () => post("spot-checks/run", {})),
    button("Check evidence", verify),
  ),
  live(
    ["spot-checks", "peers", "tasks"],
    async () => (await ifMember(() => get("spot-checks"))) ?? [],
    (/** @type {Api["SpotCheck"][]} */ all) => table(all, COLUMNS, "No member offers this host anything."),
  ),
];
