// @ts-check
// Lists that the host searches, and gives a page at a time.

import { getPage } from "./api.js";
import { h } from "./dom.js";
import { filters } from "./forms.js";
import { live } from "./live.js";

/**
 * @template {string} Route
 * @typedef {{ topics: import("./live.js").Topic[], query?: (values: Record<string, string>) => Query<Route, "get">, size?: number, isKept?: boolean }} Options
 */

/** So that Back and a reload lead to the same rows. @type {(name: string, state: unknown) => void} */
function remember(name, state) {
  history.replaceState({ ...history.state, [name]: state }, "");
}

/**
 * A live page of `size` rows, with buttons that lead to the older ones and back.
 * @template {string} Route
 * @param {Route} route
 * @param {(rows: Reply<Route, "get">) => Content} view
 * @param {Options<Route>} options
 */
export function paged(route, view, { topics, query, size = 50, isKept = false }) {
  /** Where this page and each newer one start, but for the first. @type {string[]} */
  let cursors = (isKept && history.state?.[`${route} pages`]) || [];
  const load = async () => {
    const number = cursors.length + 1;
    const wanted = Object.assign({ limit: size, before: cursors.at(-1) }, query?.({}));
    return { number, ...(await getPage(route, /** @type {Query<Route, "get">} */ (wanted))) };
  };
  /** @param {string[]} to */
  const go = (to) => {
    cursors = to;
    if (isKept) remember(`${route} pages`, to);
    return list.update();
  };
  /** It stays at the end of the list, so that it keeps the focus. @type {(label: string, to: string[] | false) => HTMLElement} */
  const turn = (label, to) =>
    h("button.plain", { type: "button", "aria-disabled": String(!to), onclick: () => to && go(to) }, label);
  const list = live(topics, load, ({ number, rows, next }) => [
    view(rows),
    (next || number > 1) &&
      h(
        "div.row.pager",
        turn("Newer", number > 1 && cursors.slice(0, number - 2)),
        h("span.faint", { role: "status" }, `Page ${number}`),
        turn("Older", next !== undefined && [...cursors.slice(0, number - 1), next]),
      ),
  ]);
  return Object.assign(list, { restart: () => go([]) });
}

/**
 * The same, under `fields` that narrow it. `query` is given their values, by name.
 * @template {string} Route
 * @param {Content} fields
 * @param {Route} route
 * @param {(rows: Reply<Route, "get">) => Content} view
 * @param {Options<Route> & Required<Pick<Options<Route>, "query">>} options
 */
export function searched(fields, route, view, options) {
  const form = filters(fields, () => {
    remember(route, form.values());
    list.restart();
  });
  for (const [name, value] of Object.entries(history.state?.[route] ?? {})) form.elements[name].value = value;
  const list = paged(route, view, { ...options, isKept: true, query: () => options.query(form.values()) });
  return [form, list];
}
