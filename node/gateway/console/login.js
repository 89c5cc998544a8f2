// @ts-check
// Gets a cookie and its proof: for the owner's link, a user's password, or the link that sets one.

/** @type {(id: string) => any} */
const part = (id) => document.getElementById(id);

/** The code of a user's link, until it has been used. */
let invitation = "";

/** @type {(route: string, body: object) => Promise<{ proof: string }>} */
async function send(route, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("the host does not answer");
  });
  const reply = await response.json();
  if (reply.error) throw reply.error;
  return reply;
}

/** @param {{ proof: string }} login */
function enter({ proof }) {
  localStorage.setItem("proof", proof);
  location.replace("/");
}

/** @param {{ message: string }} error */
const fail = ({ message }) => Object.assign(part("why"), { hidden: false, textContent: `Not logged in: ${message}.` });

/** @type {(id: string, isShown: boolean) => void} */
const showFields = (id, isShown) => Object.assign(part(id), { hidden: !isShown, disabled: !isShown });

/** @param {string} code */
function setInvitation(code) {
  invitation = code;
  showFields("choosing", Boolean(code));
  part("title").textContent = code ? "Choose a password" : "Log in to Hansa";
  part("submit").textContent = code ? "Save and log in" : "Log in";
  part("password").autocomplete = code ? "new-password" : "current-password";
  part("name").readOnly = Boolean(code);
  for (const hint of document.querySelectorAll(".owners")) hint.toggleAttribute("hidden", Boolean(code));
}

async function logIn() {
  const typed = Object.fromEntries(new FormData(part("form")));
  if (invitation) {
    if (typed.password !== part("again").value) throw new Error("the two passwords differ");
    await send("/login/invitation", { ...typed, code: invitation });
    history.replaceState(null, "", "/login");
    setInvitation("");
  }
  enter(await send("/login/password", typed));
}

/** @param {SubmitEvent} event */
async function submit(event) {
  event.preventDefault();
  if (part("form").ariaBusy) return;
  part("form").ariaBusy = "true";
  part("why").hidden = true;
  await logIn().catch((error) => {
    if (error.kind !== "needs-code") return fail(error);
    showFields("second", true);
    part("code").focus();
  });
  part("form").ariaBusy = null;
}

async function begin() {
  const [first, second] = (location.pathname === "/login" ? location.hash.slice(1) : "").split(".");
  if (second) {
    part("name").value = first;
    setInvitation(second);
  } else if (first) {
    history.replaceState(null, "", "/login");
    return enter(await send("/login", { code: first }));
  }
  const { has_users, refusal } = await (await fetch("/login/password")).json();
  // Nothing is typed that could not be sent safely.
  if (has_users && refusal) throw new Error(refusal);
  part("form").hidden = !has_users && !second;
  part(second ? "password" : "name").focus();
}

part("form").onsubmit = submit;
addEventListener("hashchange", () => begin().catch(fail));
begin().catch(fail);
