// Fields, and forms that show why the host refused them.

import { describe, fill, h } from "./dom.js";
import { act, dialog, failure, row, sentence, toast } from "./ui.js";

let made = 0;

export function field(label, control, hint) {
  describe(control, "id", `field-${++made}`);
  if (hint) describe(control, "aria-describedby", `${control.id}-hint`);
  const about = hint && h("small", { id: `${control.id}-hint` }, sentence(hint));
  return h(`div.field.${control.type}`, h("label", { for: control.id }, label), control, about);
}

export const input = (name, attributes) => h("input", { name, type: "text", autocomplete: "off", ...attributes });
export const amount = (name, attributes) => input(name, { type: "number", min: 0, step: "any", ...attributes });
/** Few enough letters for the host's limit in any script. */
export const search = (name = "find") => input(name, { type: "search", maxlength: 60 });
export const check = (name, checked) => input(name, { type: "checkbox", checked });

export function textarea(name, text, attributes) {
  return Object.assign(h("textarea", { name, rows: 4, ...attributes }), { value: text ?? "" });
}

/** Each choice is a value, or a value and its label. */
export function options(choices, chosen) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
}

export const select = (name, choices, chosen, attributes) =>
  h("select", { name, ...attributes }, options(choices, chosen));

/** `save` is given the values by name, and the form. */
export function form(fields, label, save, ...controls) {
  const why = h("div");
  const onsubmit = (event) => {
    event.preventDefault();
    fill(why);
    const values = Object.fromEntries(new FormData(element));
    act(
      element,
      () => save(values, element),
      // Its dialog may have been closed meanwhile.
      (error) => (element.isConnected ? fill(why, failure(error)) : toast(error.message, "bad")),
    );
  };
  const element = h("form", { onsubmit }, fields, why, row(h("button.primary", { type: "submit" }, label), controls));
  return element;
}

/** A form in a dialog, which closes once it is saved. */
export function formDialog(title, fields, label, save) {
  const box = dialog(title, (close) =>
    form(fields, label, async (values, element) => {
      const said = await save(values, element);
      close();
      return said;
    }),
  );
  box.oninput = () => box.setAttribute("data-unsaved", "");
}

/** Fails unless what a form started from is still what is stored. */
export function requireUnchanged(seen, stored) {
  if (JSON.stringify(seen) !== JSON.stringify(stored))
    throw new Error("it was changed elsewhere since this form opened, so nothing was saved; open the form again");
}

/** A field for a file, with its lines numbered. After setting its value, send it an `input` event. */
export function editor(label, area, hint) {
  Object.assign(area, { className: "mono", spellcheck: false, wrap: "off" });
  const numbers = h("span.mono", { "aria-hidden": "true" });
  const frame = h("div.editor", numbers);
  const number = () => fill(numbers, Array.from(area.value.split("\n"), (_, place) => place + 1).join("\n"));
  area.addEventListener("input", number);
  area.addEventListener("scroll", () => {
    numbers.style.translate = `0 ${-area.scrollTop}px`;
  });
  number();
  const element = field(label, area, hint);
  area.replaceWith(frame);
  frame.append(area);
  return element;
}

/** Fields that narrow a live region. It reads their values from the form's `values`. */
export function filters(fields, changed) {
  const element = h("form.filters", { oninput: changed, onsubmit: (event) => event.preventDefault() }, fields);
  element.values = () => Object.fromEntries(new FormData(element));
  return element;
}
