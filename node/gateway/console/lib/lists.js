// @ts-check
// Lists that the host gives a page at a time.

import { getPage } from "./api.js";
import { live } from "./live.js";
import { button, row } from "./ui.js";

/**
 * A live list of the newest `size` rows, with a button that adds as many older ones.
 * @template {string} Route
 * @param {Route} route
 * @param {(rows: Reply<Route, "get">) => Content} view
 * @param {{ query?: () => Query<Route, "get">, size?: number }} [options]
 * @returns {HTMLElement & { update: () => void }}
 */
export function paged(route, view, { query, size = 50 } = {}) {
  let limit = size;
  const more = () => {
    limit += size;
    return list.update();
  };
  const load = () => getPage(route, /** @type {Query<Route, "get">} */ (Object.assign({ limit }, query?.())));
  /** @param {Awaited<ReturnType<typeof load>>} page */
  const draw = ({ rows, next }) => [view(rows), next && row(button("Show older", more))];
  const list = live(load, draw);
  return list;
}
