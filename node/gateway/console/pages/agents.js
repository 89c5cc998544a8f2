import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { check, field, formDialog, input } from "../lib/forms.js";
import { changed, live } from "../lib/live.js";
import { markdown } from "../lib/markdown.js";
import { me } from "../lib/me.js";
import { button, chips, dialog, facts, failure, header, section, table } from "../lib/ui.js";

const SKILLS_SHOWN = 8;

async function showSkill(name) {
  const skill = await get(path`skills/${name}`);
  const about = facts({
    Description: skill.description,
    Folder: skill.folder ?? "bundled",
    Keywords: skill.keywords.join(", "),
    Needs: skill.tools.join(", "),
  });
  dialog(name, () => [about, markdown(skill.body)]);
}

function install() {
  const fields = [
    field("Source", input("source", { required: true }), "A folder on the host, or the URL of a git repository."),
    field("Replace those that are installed", check("force")),
  ];
  formDialog("Install skills", fields, "Install", async ({ source, force }) => {
    const { skills, problems } = await post("skills", { source, force: Boolean(force) });
    changed(["config"]);
    if (problems.length) throw new Error(`${skills.length} installed. ${problems.join("; ")}`);
    return `Installed ${skills.map((skill) => skill.name).join(", ")}.`;
  });
}

const AGENTS = {
  Agent: (it) => [h("strong", it.id), h("p.faint", `${it.name}, ${it.role}`)],
  Model: (it) => it.model ?? "a peer’s",
  Skills: (it) =>
    chips(
      [
        ...it.skills.slice(0, SKILLS_SHOWN),
        it.skills.length > SKILLS_SHOWN && `${it.skills.length - SKILLS_SHOWN} more`,
      ].filter(Boolean),
    ),
  ...(me.as_owner && { Workspace: (it) => h("code", it.workspace) }),
};
const SKILLS = {
  Skill: (it) => button(it.name, () => showSkill(it.name), { kind: "link" }),
  Description: (it) => it.description,
};

export default () => [
  header(
    "Agents and skills",
    `Agents are set under ${me.as_owner ? "Config" : "Settings"}. Their models may be here or on a peer.`,
  ),
  section(
    "Agents",
    live(
      ["config", "peers"],
      () => get("agents"),
      (agents) => table(agents, AGENTS),
    ),
  ),
  section(
    "Skills",
    live(
      ["config", "clock"],
      () => get("skills"),
      ({ skills, problems }) => [
        problems.map((message) => failure({ message })),
        table(skills, SKILLS, "None. Install some."),
      ],
    ),
    me.as_owner && button("Install skills", install),
  ),
];
