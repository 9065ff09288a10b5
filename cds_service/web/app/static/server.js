// Calls to the server, and the sign-in that ends in a session.

import { forget, leaveTicket, recall, remember, takeTicket } from "./keep.js";

const { start, home, again: OPEN_AGAIN } = document.querySelector("main").dataset;
const WAIT_MS = 60_000;

export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function post(action, headers, body) {
  let reply, text;
  try {
    const signal = AbortSignal.timeout?.(WAIT_MS);
    reply = await fetch(`${home}/api/${action}`, { method: "POST", headers, body, signal });
    text = await reply.text();
    if (reply.ok) return JSON.parse(text);
  } catch {
    throw new Failure("The service could not be reached. Check the connection, and try again.", 0);
  }
  const page = new DOMParser().parseFromString(text, "text/html");
  const [title, advice] = ["#problem h1", "#advice"].map((it) => page.querySelector(it)?.textContent);
  const said = title ? `${title}. ${advice}` : `The service answered ${reply.status}. Try again.`;
  throw new Failure(said, reply.status);
}

export function call(session, action, form) {
  const headers = { Authorization: `Bearer ${session.secret}`, "Content-Type": "application/json" };
  return post(action, headers, JSON.stringify({ patient: session.patient, ...form }));
}

// Gives nothing while the browser is on its way to the EHR's sign-in.
export async function signIn() {
  if (start) {
    const { state, ticket, url } = JSON.parse(start);
    leaveTicket(state, ticket);
    return location.replace(url);
  }
  const { code, state } = Object.fromEntries(new URLSearchParams(location.search));
  if (!code) {
    const session = recall(`session ${location.hash}`);
    if (!session) throw new Failure(`This session has ended. ${OPEN_AGAIN}`, 401);
    return session;
  }
  // Frames of one tab share their storage, so the fragment says which session is this page's.
  const place = `#${crypto.getRandomValues(new Uint32Array(1))[0]}`;
  history.replaceState(null, "", `${home}/${place}`);
  const ticket = takeTicket(state);
  if (!ticket) throw new Failure(`This sign-in was not started here. ${OPEN_AGAIN}`, 403);
  const session = await post("session", { "X-Launch": new URLSearchParams({ ...ticket, state, code }) });
  remember(`session ${place}`, session, session.minutes);
  return session;
}

export function signOut() {
  forget(`session ${location.hash}`);
}
