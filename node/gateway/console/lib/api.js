// Requests to the host. The cookie alone is refused, so each carries the login's proof.

const proof = () => localStorage.getItem("proof") || "none";

/** A path in which each value stays one segment. */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** The host's next steps that have a place in the console, or a command. */
const NEXT_STEPS = {
  "get-model": () => "run `hansa chat` to set one up, or ask a member to share one",
  "set-secret": (name) => `run \`hansa secret set ${name}\``,
  "name-agent": (agents) => `choose the agent ${agents.join(" or ")}`,
  "name-peer": (peer) => `choose the peer ${peer} to send it`,
  resume: () => "press Resume under Overview, or run `hansa resume`",
  join: () => "found or join one under Federation",
  rejoin: () => "this home was in one, so run `hansa rejoin ADDRESS` with any member’s address",
};

function advised({ message, next_step: step = {} }) {
  const [[name, detail] = []] = typeof step === "string" ? [[step]] : Object.entries(step);
  return NEXT_STEPS[name] ? `${message}; ${NEXT_STEPS[name](detail)}` : message;
}

async function request(method, route, body) {
  const headers = { "x-hansa-proof": proof(), "content-type": "application/json" };
  const response = await fetch(`/api/${route}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("the host does not answer; `hansa status` says whether it is running");
  });
  if (response.status === 401) location.replace("/login");
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(), reply.error, { message: advised(reply.error) });
  return reply;
}

export function get(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return request("GET", given.length ? `${route}?${new URLSearchParams(given)}` : route);
}

export const post = (route, body) => request("POST", route, body);
export const put = (route, body) => request("PUT", route, body);
export const patch = (route, body) => request("PATCH", route, body);
export const remove = (route) => request("DELETE", route);

export function socket(route) {
  return new WebSocket(`${location.origin.replace(/^http/, "ws")}/api/${route}`, ["hansa", proof()]);
}

/** The other members; none, on a host that is in no federation. */
export const peers = () => get("peers").catch((error) => (error.kind === "refused" ? [] : Promise.reject(error)));

export const isMember = (status) => ["member", "admin", "founder"].includes(status.federation?.role);
