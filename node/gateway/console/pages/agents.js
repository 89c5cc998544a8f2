import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, price } from "../lib/format.js";
import { check, field, formDialog, input } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { markdown } from "../lib/markdown.js";
import { button, chips, dialog, facts, failure, header, section, sentence, table } from "../lib/ui.js";
import { addModel } from "../parts/add-model.js";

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
  Workspace: (it) => h("code", it.workspace),
};
const MODELS = {
  Model: (it) => [h("strong", it.name), it.problem && h("p.faint", sentence(it.problem))],
  On: (it) => it.host,
  Does: (it) => (it.embedding ? "vectors" : it.tools ? "text and tools" : "text"),
  Price: (it) => (it.price ? price(it.price) : "yours"),
  "#Context": (it) => it.context_window && number(it.context_window),
};
const SKILLS = {
  Skill: (it) => button(it.name, () => showSkill(it.name), { kind: "link" }),
  Description: (it) => it.description,
};

export default () => [
  header("Agents and skills", "Agents are set in the config. Their models may be here or on a peer."),
  section(
    "Agents",
    live(
      () => get("agents"),
      (agents) => table(agents, AGENTS),
    ),
  ),
  section(
    "Models",
    live(
      () => get("models"),
      (models) => table(models, MODELS, "None yet. Add one, or join a federation that shares one."),
    ),
    button("Add a model", addModel),
  ),
  section(
    "Skills",
    live(
      () => get("skills"),
      ({ skills, problems }) => [
        problems.map((message) => failure({ message })),
        table(skills, SKILLS, "None. Install some."),
      ],
    ),
    button("Install skills", install),
  ),
];
