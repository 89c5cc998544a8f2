// @ts-check
// A user's own password, second factor and logins.

import { get, patch, post, put, remove, toLogin } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { field, formDialog, input } from "../lib/forms.js";
import { changed, live } from "../lib/live.js";
import { copy } from "../lib/markdown.js";
import { button, code, dialog, header, row, section } from "../lib/ui.js";
import { qr } from "../parts/qr.js";
import { themeField } from "../parts/theme.js";

/** @typedef {Record<string, string>} Values */

/** @type {(label: string, name: string, autocomplete?: string, hint?: string) => HTMLElement} */
const password = (label, name, autocomplete = "current-password", hint = "") =>
  field(label, input(name, { type: "password", autocomplete, required: true }), hint);

function changePassword() {
  const fields = [
    password("Present password", "old"),
    password("New password", "new", "new-password", "At least 10 characters. You then log in again, everywhere."),
    password("The same again", "again", "new-password"),
  ];
  formDialog("Change your password", fields, "Change", async (/** @type {Values} */ values) => {
    if (values.new !== values.again) throw new Error("the two new passwords differ");
    await post("me/password", { old: values.old, new: values.new });
    // After the dialog has closed, so that nothing asks about its draft.
    setTimeout(toLogin);
  });
}

/** @param {string[]} codes */
const showRecovery = (codes) =>
  dialog("Keep these recovery codes", () => [
    h("p", "Each works once, in place of a code from the app. They are shown only now."),
    code(codes.join("\n")),
    row(copy(() => codes.join("\n"), "Copy codes")),
  ]);

/** @param {Api["TotpSetup"]} setup */
async function confirmApp({ secret, uri }) {
  const fields = [
    field("Code from the app", input("code", { inputmode: "numeric", autocomplete: "one-time-code", required: true })),
    qr(await post("qr", { text: uri }), "The secret"),
    field("Or type this secret into it", input("secret", { value: secret, readonly: true, class: "mono" })),
  ];
  formDialog("Scan this with the app", fields, "Confirm", async (/** @type {Values} */ { code }) => {
    showRecovery(await put("me/totp", { code }));
    changed(["users"]);
  });
}

const setUpApp = () =>
  formDialog(
    "Set up an authenticator app",
    password("Password", "password"),
    "Go on",
    async (/** @type {Values} */ { password }) => confirmApp(await post("me/totp", { password })),
  );

const endApp = () =>
  formDialog(
    "Log in without codes",
    password("Password", "password"),
    "Turn off",
    async (/** @type {Values} */ { password }) => {
      await post("me/totp/end", { password });
      changed(["users"]);
    },
  );

/** @type {(title: string, about: string, ...controls: Content[]) => Content} */
const card = (title, about, ...controls) => section(title, h("div.card", h("p", about), row(...controls)));

/** @param {boolean} as_owner */
const move = (as_owner) => patch("me", { as_owner }).then(() => location.replace("/"));

/** @param {Api["Me"]} me */
const view = ({ user, as_owner }) =>
  user && [
    card("Password", `You log in as ${user.name}.`, button("Change password", changePassword)),
    card(
      "Authenticator app",
      user.has_totp
        ? `A login needs a code from it. You have ${count(user.recovery_codes, "recovery code")} left.`
        : "With one, your password alone lets nobody in.",
      button(user.has_totp ? "Set up anew" : "Set up an app", setUpApp),
      user.has_totp && button("Turn codes off", endApp),
    ),
    user.terms.co_owner &&
      card(
        "Co-owner",
        as_owner ? "You are in the owner’s home, and share all that is in it." : "You are in your own home.",
        button(as_owner ? "Go to your own home" : "Go to the owner’s home", () => move(!as_owner)),
      ),
  ];

/** @param {boolean} everywhere */
const logOut = (everywhere) => remove("me/login", { everywhere }).then(toLogin);

/** @returns {Content} */
export default () => [
  header(
    "Account",
    null,
    button("Log out", () => logOut(false)),
    button("Log out everywhere", () => logOut(true)),
  ),
  live(["users", "clock"], () => get("me"), view),
  section("This browser", h("div.card", themeField())),
];
