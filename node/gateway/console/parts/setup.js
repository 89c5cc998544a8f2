// The dialogs that take a host into a federation.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, formDialog, input, textarea } from "../lib/forms.js";
import { button, dialog, failure, row, sentence } from "../lib/ui.js";

export function createFederation() {
  formDialog("Create a federation", field("Name", input("name", { required: true })), "Create", async ({ name }) => {
    const { recovery_key_file } = await post("federation", { name });
    const advice = `The file \`${recovery_key_file}\` has the founder’s powers, in case this machine is lost. Move it somewhere else.`;
    dialog("Keep the recovery key safe", () => h("p", sentence(advice)));
  });
}

export function joinFederation() {
  const code = field(
    "Invite",
    textarea("code", "", { required: true }),
    "An admin of the federation makes one, and it works once.",
  );
  formDialog(
    "Join a federation",
    code,
    "Join",
    async ({ code }) => `Joined ${(await post("federation/join", { code })).federation.name}.`,
  );
}

export function noFederation() {
  const choices = row(
    button("Create a federation", createFederation, { kind: "primary" }),
    button("Join with an invite", joinFederation),
  );
  return h("div.card", h("p", "This host is in no federation yet. Create one, or join a friend’s."), choices);
}

export function formerMember({ name }) {
  return failure({
    message: `This host is no longer a member of ${name}. To join again, use a new home and a new invite.`,
  });
}
