// @ts-check

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { check, field, filters, search, select } from "../lib/forms.js";
import { paged } from "../lib/lists.js";
import { me } from "../lib/me.js";
import { badge, button, header, section, table } from "../lib/ui.js";
import { causedBy } from "../parts/approval.js";
import { showTask } from "../parts/tasks.js";

const SIZE = 25;
const NO_CALL = "No such call. Each tool that an agent uses shows here.";
const NO_LINE = "No such line since the host started.";

/** @param {{ at: string }} it */
const at = (it) => h("time", { datetime: it.at }, time(it.at));

/** A line names its task, which it then leads to. @param {Api["Line"]} line */
function message({ text }) {
  const [, task] = text.match(/\btask=([\da-f]{24})\b/) ?? [];
  return [h("code", text), task && [" ", button("Task", () => showTask(task), { kind: "link", of: task })]];
}

/** @type {Columns<Api["Line"]>} */
const LOG = { key: (it) => it.seq, When: at, Level: (it) => badge(it.level), Message: message };

/** @type {Columns<Api["AuditEntry"]>} */
const AUDIT = {
  key: (it) => `${it.at} ${it.task_id}`,
  When: at,
  Tool: (it) => button(it.tool, () => showTask(it.task_id), { kind: "link", of: `at ${it.at}` }),
  For: (it) => `${causedBy(it)}, by ${it.agent}`,
  Outcome: (it) => badge(it.outcome),
  Arguments: (it) => h("code", it.arguments),
};

/** @returns {Promise<Content>} */
export default async function () {
  const users = me.as_owner ? await get("users") : [];
  const whose = [["", "The owner"], ...users.map(({ name }) => [name, name])];
  const fields = [
    field("Find", search()),
    users.length > 0 && field("Tool calls of", select("user", whose)),
    field("Only trouble", check("trouble")),
  ];
  const wanted = filters(fields, () => [audit.restart(), me.as_owner && log.restart()]);
  const query = () => ({ find: wanted.values().find, trouble: Boolean(wanted.values().trouble) });
  const audit = paged("audit", (calls) => table(calls, AUDIT, NO_CALL), {
    topics: ["audit"],
    query: () => ({ ...query(), user: wanted.values().user }),
    size: SIZE,
  });
  const log = paged("logs", (lines) => table(lines, LOG, NO_LINE), { topics: ["logs"], query, size: SIZE });
  if (!me.as_owner)
    return [header("Audit", "Every tool call of your agents. The owner sees these too."), wanted, audit];
  return [
    header("Logs and audit", "Every tool call, and the newest 1,000 lines of the log."),
    wanted,
    section("Log", log),
    section("Tool calls", audit),
  ];
}
