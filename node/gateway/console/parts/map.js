// @ts-check
// This host, its link with each member, and the tasks that are on their way over each.

import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";

/** The table of members has them all. */
const MOST_SHOWN = 8;

/** @typedef {{ peer: Api["PeerReport"], sent: number, served: number }} Link */

/** @param {Link} link */
const activity = ({ peer, sent, served }) => 2 * (sent + served) + Number(peer.online);

/** @param {Link} link */
function line({ peer: { name, link }, sent, served }) {
  const kind = link ? (link.relayed ? "relayed" : "direct") : "offline";
  const work = [sent && `${count(sent, "task")} sent →`, served && `← ${count(served, "task")} served`];
  const state = link ? `${kind}, ${number(Math.ceil(link.round_trip_ms))} ms` : kind;
  return h(
    "li",
    { key: name, "data-link": kind },
    h(
      "span.wire",
      h("small", state),
      h("span.track", sent > 0 && h("span.sent"), served > 0 && h("span.served")),
      h("small.work", work.filter(Boolean).join(" · ")),
    ),
    h("strong.host", name),
  );
}

/** @type {(name: string, members: Api["PeerReport"][], running: Api["TaskReport"][]) => HTMLElement} */
export function map(name, members, running) {
  const links = members.map((peer) => ({
    peer,
    sent: running.filter((task) => !task.client && task.waiting?.host === peer.name).length,
    served: running.filter((task) => task.client === peer.name).length,
  }));
  const busiest = links.toSorted((a, b) => activity(b) - activity(a)).slice(0, MOST_SHOWN);
  const hidden = links.length - busiest.length;
  return h(
    "figure.card.map",
    { "aria-label": `The links of ${name}` },
    h("strong.host.own", name),
    h("ul", links.filter((link) => busiest.includes(link)).map(line)),
    hidden > 0 && h("figcaption.faint", `And ${count(hidden, "quieter member")}.`),
  );
}
