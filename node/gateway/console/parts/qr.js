// @ts-check

import { svg } from "../lib/dom.js";

/** Scanners need this many light squares around a code. */
const MARGIN = 4;

/** `rows` is from `/api/qr`. @type {(rows: string[], what: string) => SVGElement} */
export function qr(rows, what) {
  const side = rows.length + 2 * MARGIN;
  const squares = rows.flatMap((line, y) =>
    [...line].map((square, x) => (square === "#" ? `M${x + MARGIN} ${y + MARGIN}h1v1h-1z` : "")),
  );
  return svg(
    "svg",
    { class: "qr", viewBox: `0 0 ${side} ${side}`, role: "img", "aria-label": `${what} as a QR code` },
    svg("path", { d: squares.join("") }),
  );
}
