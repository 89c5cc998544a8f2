// @ts-check
// The dialog that has Ollama download a model.

import { get, pull } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { check, field, formDialog, input, select } from "../lib/forms.js";

export async function pullModel() {
  const groups = /** @type {Record<string, { provider?: string }>} */ (await get("config", { key: "models" }));
  const ollamas = Object.keys(groups).filter((name) => groups[name].provider === "ollama");
  const progress = h("div.field");
  const fields = [
    field("Model", input("id", { required: true }), "Ollama’s name for it, such as `llama3.2:3b`."),
    ollamas.length > 1 && field("Server", select("group", ollamas)),
    field("Its registry speaks plain HTTP", check("insecure")),
    progress,
  ];
  /** @param {{ id: string, group?: string, insecure?: string }} values */
  const save = async ({ id, group, insecure }) => {
    for await (const step of pull({ id, group, insecure: Boolean(insecure) })) {
      if (step.type === "pulled") return `Pulled ${step.name}.`;
      if (step.type === "failed") throw new Error(step.message);
      const about = `${number(step.done / 1e6)} of ${number(step.total / 1e6)} MB. It goes on while this tab is open.`;
      fill(progress, h("progress", { "aria-label": "Download", value: step.done, max: step.total }), h("small", about));
    }
    throw new Error("the download broke off; pull it again to go on");
  };
  formDialog("Pull a model", fields, "Pull", save);
}
