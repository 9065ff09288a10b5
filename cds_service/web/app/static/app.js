// The page holds the unsaved answers. The server scores them and draws the screen.

import { forget, recall, remember } from "./keep.js";
import { call, signIn, signOut } from "./server.js";

const TYPED_KEPT_MINUTES = 240;
const byId = (id) => document.getElementById(id);
const screen = byId("screen");

let session;
let form = { basis: {}, typed: {}, shown: [], editing: "" };
// Requests go one at a time, so that a late reply cannot undo a newer answer.
// It gives whether the last one was answered.
let queue = Promise.resolve(true);
let isPressed = false;

function say(messages) {
  const notices = messages.map(([tone, text]) =>
    Object.assign(document.createElement("p"), { className: `notice ${tone}`, textContent: text }),
  );
  byId("messages").replaceChildren(...notices);
  byId("announce").textContent = messages.map(([, text]) => text).join(" ");
  document.documentElement.style.setProperty("--bar", `${byId("bar").offsetHeight}px`);
}

function stop(text, canRetry = false) {
  screen.replaceChildren();
  byId("opening").hidden = false;
  byId("progress").textContent = text;
  byId("retry").hidden = !canRetry;
}

function setTyped(name, text) {
  if (text) form.typed[name] = text;
  else delete form.typed[name];
}

// Whether a new session in this tab will find them.
function keepTyped() {
  const { basis, typed } = form;
  return remember(`typed ${session.label}`, { basis, typed }, TYPED_KEPT_MINUTES);
}

const edited = () => [...screen.querySelectorAll("input")].filter((it) => it.value !== it.defaultValue);

// A number that was typed counts, even if Enter was never pressed.
function gather() {
  for (const field of edited()) {
    setTyped(field.id, field.value.trim());
    field.defaultValue = field.value;
  }
}

function draw(html) {
  const typing = edited().map((field) => [field.id, field.value]);
  const open = [...screen.querySelectorAll("details[open]")].map((it) => it.id);
  const active = document.activeElement;
  const [id, input] = [active.id, active.closest("[data-input]")?.dataset.input];
  const top = screen.contains(active) && active.getBoundingClientRect().top;
  screen.innerHTML = html;
  for (const [name, value] of typing) if (byId(name)) byId(name).value = value;
  for (const name of open) byId(name)?.setAttribute("open", "");
  const same = id && byId(id);
  const next = same || byId(`ask-${input}`)?.querySelector("input, button") || byId(`edit-${input}`);
  next?.focus({ preventScroll: true });
  if (next?.setSelectionRange) next.setSelectionRange(99, 99);
  // What is under the pointer stays there, though the result above it may have grown.
  if (same && top) window.scrollBy(0, same.getBoundingClientRect().top - top);
}

// Until a button that is held down has had its click, which a redraw would lose.
async function release() {
  while (screen.querySelector("button:active")) await new Promise((go) => setTimeout(go, 50));
}

async function send(action) {
  const sent = { ...form.typed };
  const reply = await call(session, action, form);
  await release();
  if (!session) return;
  if (reply.isHandout) return showHandout(reply.html);
  for (const name in sent) {
    if (!(name in reply.typed) && form.typed[name] === sent[name]) delete form.typed[name];
  }
  Object.assign(form, { basis: reply.basis, shown: reply.shown });
  keepTyped();
  byId("opening").hidden = true;
  draw(reply.html);
  say(reply.messages);
  const errors = [...screen.querySelectorAll(".error")].map((it) => it.textContent);
  const news = errors.length ? errors : [`${byId("headline").textContent}.`, byId("status").textContent];
  if (!reply.messages.length) byId("announce").textContent = news.join(" ");
}

function fail(error, isKept) {
  if (error.status === undefined) throw error;
  if (!byId("messages")) return stop(error.message, session && error.status !== 401);
  const has = Object.keys(form.typed).length > 0;
  const later = isKept && error.status === 401 ? ", and comes back if the app reopens in this tab" : "";
  const kept = ` What you entered is not saved, and the result may not show it. It stays on this page${later}.`;
  say([["bad", error.message + (has ? kept : "")]]);
}

function act(action) {
  const isKept = keepTyped();
  queue = queue.then(async () => {
    if (!session) return false;
    screen.setAttribute("aria-busy", "true");
    try {
      await send(action);
      return true;
    } catch (error) {
      if (session) fail(error, isKept);
      return false;
    } finally {
      screen.removeAttribute("aria-busy");
    }
  });
  return queue;
}

function showHandout(html) {
  screen.hidden = Boolean(html);
  Object.assign(byId("handout"), { innerHTML: html, hidden: !html });
  byId(html ? "handout-title" : "show-handout").focus();
}

async function edit(name) {
  const control = () => byId(`ask-${name}`)?.querySelector("input, button");
  if (!form.shown.includes(name)) {
    form.editing = form.editing === name ? "" : name;
    await act("view");
  }
  control()?.focus();
}

function choose(button) {
  const question = button.closest("[data-input]");
  setTyped(question.dataset.input, button.value);
  // Shown at once, so that it is not lost from sight if the server cannot be reached.
  for (const other of question.querySelectorAll("[aria-pressed]")) {
    other.setAttribute("aria-pressed", other === button);
  }
  act("view");
}

function scoreTyped() {
  if (!edited().length) return queue;
  gather();
  return act("view");
}

async function copy() {
  const isScored = (await scoreTyped()) || !Object.keys(form.typed).length || (await act("view"));
  if (!isScored) return;
  if (screen.querySelector(".error")) {
    return say([["bad", "Mend the marked value first: the note would leave it out."]]);
  }
  getSelection().selectAllChildren(byId("note"));
  // The newer clipboard API is closed to a frame unless the EHR opens it.
  const done = document.execCommand("copy");
  say([done ? ["good", "The note is copied."] : ["warn", "The note is selected: copy it with Ctrl+C."]]);
}

async function end() {
  if (Object.keys(form.typed).length && byId("end").textContent === "End session") {
    byId("end").textContent = "End without saving";
    return say([["warn", "Some changes are not saved. Save them, or end without saving."]]);
  }
  await call(session, "end", {}).catch(() => {});
  if (!session) return;
  signOut();
  forget(`typed ${session.label}`);
  // So that a late reply draws nothing.
  session = undefined;
  form.typed = {};
  stop("The session is closed. You can go back to the EHR.");
}

const BUTTONS = {
  copy,
  end,
  print: () => window.print(),
  retry: () => act("view"),
  "close-handout": () => {
    showHandout("");
    act("view");
  },
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return edited().includes(document.activeElement) || scoreTyped();
  // Safari does not focus a button that is clicked.
  button.focus({ preventScroll: true });
  if (button.id !== "copy") gather();
  if (BUTTONS[button.id]) BUTTONS[button.id]();
  else if (button.dataset.do) act(button.dataset.do);
  else if ("edit" in button.dataset) edit(button.id.replace("edit-", ""));
  else choose(button);
});

document.addEventListener("keydown", ({ key, target }) => {
  isPressed = false;
  if (key === "Enter" && target.matches("input")) {
    gather();
    act("view");
  }
});

// A redraw between press and release would lose the click, so a click scores for itself.
document.addEventListener("pointerdown", () => (isPressed = true));
document.addEventListener("pointerup", () => (isPressed = false));
document.addEventListener("change", () => isPressed || scoreTyped());

window.addEventListener("beforeunload", (event) => {
  if (!session) return;
  gather();
  keepTyped();
  if (Object.keys(form.typed).length) event.preventDefault();
});

try {
  session = await signIn();
  if (session) {
    Object.assign(form, recall(`typed ${session.label}`));
    form.shown = Object.keys(form.typed);
    await act("view");
    if (Object.keys(form.typed).length && byId("messages")?.childElementCount === 0) {
      say([["warn", "What you entered earlier has been put back. It is not saved yet."]]);
    }
  }
} catch (error) {
  fail(error);
}
