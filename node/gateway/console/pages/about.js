import { get, remove, toLogin } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { me } from "../lib/me.js";
import { button, facts, header, row, section } from "../lib/ui.js";
import { themeField } from "../parts/theme.js";

function about({ name, node_id, version, gateway_url, other_urls, federation }) {
  const list = (items) => items.map((item) => h("p", h("code", item)));
  return facts({
    Name: name,
    Release: version,
    "Node id": h("code", node_id),
    Gateway: list([gateway_url, ...other_urls]),
    Federation: federation && [federation.name, h("p", h("code", federation.id))],
    "Peer addresses": federation && list(federation.addresses),
    Licence: "MIT",
  });
}

export default () => [
  header("About", "Hansa lets a few friends pool their AI hosts, and keeps books that agree."),
  h(
    "div.card",
    live(["config", "peers"], () => get("status"), about),
  ),
  section(
    "This browser",
    h("div.card", themeField(), !me.user && row(button("Log out everywhere", () => remove("logins").then(toLogin)))),
  ),
];
