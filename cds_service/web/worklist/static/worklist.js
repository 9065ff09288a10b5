// The page holds what was chosen. The server draws the list, and audits each drawing.

import { recall, remember } from "../../assets/keep.js";
import { call, signIn, signOut } from "../../assets/server.js";

const CHOICE_KEPT_MINUTES = 720;
const byId = (id) => document.getElementById(id);
const screen = byId("screen");

let session, timer;
const form = { hospital: null, ward: null, ...recall("worklist place"), overdue: false, day: null, page: 0 };
// Requests go one at a time, so that a late reply cannot undo a newer choice.
let queue = Promise.resolve();

function stop(text, canRetry = false) {
  clearTimeout(timer);
  screen.replaceChildren();
  screen.hidden = true;
  byId("opening").hidden = false;
  byId("progress").textContent = text;
  byId("retry").hidden = !canRetry;
  byId("sign-in").hidden = canRetry;
  // Where several EHRs are set up, the link must name this one.
  byId("sign-in").search = new URLSearchParams(recall("worklist ehr") ?? location.search.match(/^\?(iss|client)=.*/)?.[0] ?? "");
}

function draw({ html, seconds }) {
  const focused = document.activeElement.id;
  screen.innerHTML = html;
  screen.hidden = false;
  byId("opening").hidden = true;
  byId(focused)?.focus();
  byId("announce").textContent = [byId("place"), byId("counts")].map((it) => it?.textContent).join(" ");
  clearTimeout(timer);
  timer = setTimeout(() => run(actions.view), (seconds + 1) * 1000);
}

const actions = {
  async view() {
    try {
      draw(await call(session, "view", form));
    } catch (failure) {
      // What is on the page may not be what the controls now say, nor still be today's.
      stop(failure.message, failure.status !== 401);
    }
  },
  async print() {
    draw(await call(session, "print", form));
    addEventListener("afterprint", () => byId("refresh") && run(actions.view), { once: true });
    window.print();
  },
  async csv() {
    const { name, csv } = await call(session, "csv", form);
    const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  },
  async end() {
    signOut();
    stop("You have signed out of the worklist. Your EHR may still be signed in.");
    await call(session, "end", {});
  },
};

async function tick(button) {
  const cell = button.closest("td");
  if (!cell) return;
  const { patient } = cell.parentElement.dataset;
  const { html } = await call(session, button.dataset.tick, { patient });
  const hadFocus = document.activeElement === button;
  cell.innerHTML = html;
  if (hadFocus) cell.querySelector("button").focus();
  byId("announce").textContent = button.dataset.tick === "seen" ? "Marked as seen." : "Taken back.";
}

function run(action) {
  queue = queue.then(async () => {
    byId("failure").hidden = true;
    try {
      await action();
    } catch (failure) {
      if (failure.status === 401) return stop(failure.message);
      Object.assign(byId("failure"), { textContent: `Not done. ${failure.message}`, hidden: false });
    }
  });
}

screen.addEventListener("change", ({ target }) => {
  form[target.id] = target.type === "checkbox" ? target.checked : JSON.parse(target.value);
  if (target.id === "hospital") form.ward = null;
  form.page = 0;
  remember("worklist place", { hospital: form.hospital, ward: form.ward }, CHOICE_KEPT_MINUTES);
  run(actions.view);
});

screen.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.do) run(actions[button.dataset.do]);
  else if (button?.dataset.tick) run(() => tick(button));
  else if (button?.dataset.page) {
    form.page = Number(button.dataset.page);
    run(() => actions.view().then(() => byId("place")?.focus()));
  }
});

byId("retry").addEventListener("click", () => run(actions.view));

try {
  session = await signIn();
  if (session) {
    remember("worklist ehr", { iss: session.iss, client: session.client }, CHOICE_KEPT_MINUTES);
    run(actions.view);
  }
} catch (failure) {
  const isFirstVisit = failure.status === 401 && !location.hash;
  stop(isFirstVisit ? "Only the practitioners whom this site has allowed can open it." : failure.message);
}
