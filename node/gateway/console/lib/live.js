// Parts of a page that keep themselves up to date, and the socket that tells them when.

import { socket } from "./api.js";
import { fill, h } from "./dom.js";

// Round trips, loads and runs change with no event to say so.
const POLL_MS = 3000;
const GATHER_MS = 250;
const RETRY_MS = 1000;
const FOCUSABLE = "a, button, input, select, summary, textarea, [tabindex]";

// A part may be made some time before its page is shown.
const UNSHOWN_MS = 60_000;

/** With the time when each was made. */
const regions = new Map();
let isDue = false;

/** Calls `update` whenever the page is read again, for as long as `element` is on it. */
export function watch(element, update) {
  regions.set(Object.assign(element, { update }), Date.now());
}

/** Reads again what is on the page. A burst of calls makes one reading. */
export function refresh() {
  if (isDue) return;
  isDue = true;
  setTimeout(() => {
    isDue = false;
    for (const [region, made] of regions) {
      if (region.isConnected) region.update();
      else if (Date.now() - made > UNSHOWN_MS) regions.delete(region);
    }
  }, GATHER_MS);
}

/**
 * Shows `view(await load())`, and again whenever that data changes. Unless it is `still`, it is also
 * drawn each minute, since pages say how long ago things were. One that is `quiet` shows only data.
 */
export function live(load, view, { quiet = false, still = false } = {}) {
  const region = h("div.live", { "aria-busy": "true" }, !quiet && h("p.empty", "Loading…"));
  let [shown, isLoading, isStale] = [null, false, false];
  watch(region, async () => {
    isStale = isLoading;
    if (isLoading) return;
    isLoading = true;
    try {
      const data = await load();
      const now = JSON.stringify([data, still || Math.floor(Date.now() / 60_000)]);
      if (now !== shown && !isInUse(region)) {
        redraw(region, view(data));
        shown = now;
      }
    } catch (error) {
      // While the host is away, what was last read stays.
      if (!quiet && (error.kind || !shown)) {
        fill(region, h("p.note.bad", `This cannot be shown: ${error.message}. The page keeps trying.`));
        shown = null;
      }
    }
    isLoading = false;
    region.ariaBusy = "false";
    if (isStale) region.update();
  });
  region.update();
  return region;
}

/** Drawing it again would close an open list, or drop text that is selected or not yet saved. */
function isInUse(region) {
  const selection = getSelection();
  const isOpen = CSS.supports("selector(:open)") && region.querySelector("select:open");
  return (
    isOpen ||
    region.querySelector("[data-unsaved]") ||
    (!selection.isCollapsed && region.contains(selection.anchorNode))
  );
}

/** Keeps the focus on the control of the same name, and never moves it to another. */
function redraw(region, content) {
  const name = (control) => control.dataset.key ?? control.ariaLabel ?? control.textContent;
  const focused = region.contains(document.activeElement) && name(document.activeElement);
  fill(region, content);
  [...region.querySelectorAll(FOCUSABLE)].find((control) => name(control) === focused)?.focus({ preventScroll: true });
}

function listen() {
  const [events, offline] = [socket("events"), document.getElementById("offline")];
  events.onopen = () => {
    offline.hidden = true;
    refresh();
  };
  events.onmessage = () => document.hidden || refresh();
  events.onclose = () => {
    offline.hidden = false;
    refresh();
    setTimeout(listen, RETRY_MS);
  };
}

export function follow() {
  listen();
  setInterval(() => document.hidden || refresh(), POLL_MS);
  document.addEventListener("visibilitychange", refresh);
}
