// @ts-check

import { field, select } from "../lib/forms.js";

const THEMES = [
  ["", "As the system"],
  ["light", "Light"],
  ["dark", "Dark"],
];

/** @param {{ target: HTMLSelectElement }} event */
function choose({ target: { value } }) {
  localStorage.setItem("theme", value);
  document.documentElement.style.colorScheme = value;
}

export const themeField = () =>
  field("Theme", select("theme", THEMES, localStorage.getItem("theme") ?? "", { onchange: choose }));
