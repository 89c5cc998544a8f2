// Makes an invite, and shows it once: as text and as a QR code.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { field, formDialog, select, textarea } from "../lib/forms.js";
import { copy } from "../lib/markdown.js";
import { dialog, row, sentence } from "../lib/ui.js";
import { qr } from "./qr.js";

const LIFETIMES = [
  ["3600", "An hour"],
  ["86400", "A day"],
  ["604800", "A week"],
];

export function invite() {
  formDialog(
    "Invite a host",
    field("It works once, within", select("seconds", LIFETIMES)),
    "Make invite",
    async ({ seconds }) => {
      const { code, expires_at } = await post("invites", { seconds: Number(seconds) });
      const rows = await post("qr", { text: code }).catch(() => null);
      dialog("Pass on this invite", () => [
        h(
          "p",
          sentence(
            `Your friend pastes it into their console, or runs \`hansa join CODE\`. It works until ${time(expires_at)}, while this host is running.`,
          ),
        ),
        field(
          "Invite",
          textarea("code", code, { readonly: true, class: "mono", onfocus: ({ target }) => target.select() }),
        ),
        row(copy(() => code, "Copy invite")),
        rows && qr(rows, "The invite"),
      ]);
    },
  );
}
