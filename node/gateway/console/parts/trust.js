// @ts-check

import { select } from "../lib/forms.js";

const LEVELS = [
  ["", "Full"],
  ["safe", "Safe"],
  ["read-only", "Read-only"],
  ["none", "None"],
];

/** The list of levels for a key or a schedule, which have full trust unless they are given less. @param {Api["Trust"] | null} [chosen] */
export const trustList = (chosen) => select("trust", LEVELS, chosen ?? "");
