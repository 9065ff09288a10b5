// The workflow: find a patient, open the chart, sign an order, act on the cards.

import { cardView } from "./cards.js";
import { banner, patientLink, section } from "./chart.js";
import { showInFrame, showInTab } from "./app.js";
import { $, el, empty, failure } from "./dom.js";

let setup; // the catalogue, the tour and the server, if any
let patient; // the id of the open chart
let draft; // the order being signed
let exchange; // the latest hook call
const overrode = new Set(); // the patients for whom a card was overridden

// Resolves to the answer, or to {error}.
async function api(name, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  try {
    return await (await fetch(`/api/${name}`, options)).json();
  } catch {
    return { error: "The demo did not answer. Is it still running?" };
  }
}

// An `api` whose overtaken calls resolve to null: a slow answer must not land in another chart.
function latestOnly() {
  let latest = 0;
  return async (name, body) => {
    const mine = ++latest;
    const answer = await api(name, body);
    return mine === latest ? answer : null;
  };
}
const [listApi, chartApi, hookApi] = [latestOnly(), latestOnly(), latestOnly()];

function notify(text, isFailure = false) {
  $("notice").textContent = text;
  $("notice").className = isFailure ? "failure" : "";
  if (text) $("notice").focus();
}

async function listPatients() {
  $("patients").replaceChildren(empty("Searching…"));
  const answer = await listApi("patients", { query: $("query").value });
  if (!answer) return;
  if (answer.error) return $("patients").replaceChildren(failure("Search failed.", answer.error));
  const links = answer.patients.map((found) => patientLink(found, setup.tour[found.id]));
  $("patients").replaceChildren(links.length ? el("ul", {}, links) : empty("No patient found."));
  markOpenPatient();
}

function markOpenPatient() {
  for (const link of $("patients").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#${patient}` ? "page" : null;
  }
}

async function showChart() {
  const answer = await chartApi("chart", { patient });
  if (!answer) return;
  if (answer.error) {
    return $("chart").replaceChildren(failure("The chart could not be opened.", answer.error));
  }
  $("banner").replaceChildren(...banner(answer.patient));
  $("chart").replaceChildren(...answer.sections.map(section));
}

const currentHook = () => (draft ? "order-sign" : "patient-view");

async function showCards() {
  const hook = currentHook();
  $("cards").replaceChildren(empty("Asking the service…"));
  $("call").textContent = hook;
  $("show-raw").hidden = $("finish").disabled = true;
  const answer = await hookApi(hook, { patient, orders: draft ? [draft] : [] });
  if (!answer) return;
  exchange = answer.exchange;
  $("show-raw").hidden = !exchange;
  $("finish").disabled = false;
  const isAlarming = answer.error || answer.cards.some((card) => card.indicator === "critical");
  $("finish").textContent = isAlarming ? "Sign anyway" : "Finish signing";
  $("finish").className = isAlarming ? "" : "primary";
  if (answer.error) {
    const retry = el("button", { type: "button", onclick: showCards }, "Try again");
    const title = "Decision support failed: delirium risk was not assessed.";
    return $("cards").replaceChildren(failure(title, answer.error, " ", retry));
  }
  $("call").textContent = `${hook} · ${exchange.milliseconds} ms`;
  const cards = answer.cards.map((card) => cardView(card, { accept, override, launch, again }));
  const none = `The service answered with no cards ${draft ? "for this order" : "on opening this chart"}.`;
  const why = overrode.has(patient) ? " It keeps an overridden card quiet until something changes." : "";
  $("cards").replaceChildren(...(cards.length ? cards : [empty(none + why)]));
}

// Whatever had the focus is about to be replaced.
function again() {
  notify("");
  showChart();
  showCards();
  $("support-title").focus();
}

const nameOf = (order) => (order.code ?? order.medicationCodeableConcept).text;

// Starts signing an order or, with null, returns to the chart. Either fires its hook.
function setDraft(order) {
  draft = order;
  $("order").hidden = !!draft;
  $("signing").hidden = !draft;
  $("draft-name").textContent = draft ? nameOf(draft) : "";
  showCards();
}

function openChart() {
  patient = location.hash.slice(1) || Object.keys(setup.tour)[0];
  $("welcome").hidden = !!patient;
  $("workspace").hidden = !patient;
  markOpenPatient();
  if (!patient) return;
  const stop = setup.tour[patient];
  $("hint").textContent = stop?.hint ?? "";
  $("item").value = stop?.order ?? Object.keys(setup.catalogue)[0];
  toggleFreeText();
  $("banner").replaceChildren(el("h1", { className: "muted" }, patient));
  $("chart").replaceChildren(empty("Opening the chart…"));
  notify("");
  showChart();
  setDraft(null);
}

// Resolves to the answer, or to null if the call failed or the user has moved on meanwhile.
async function change(name, body) {
  const [whose, order] = [patient, draft];
  const answer = await api(name, { patient, ...body });
  if (whose !== patient || order !== draft) return null;
  if (answer.error) notify(`That did not work. ${answer.error}`, true);
  return answer.error ? null : answer;
}

async function startSigning() {
  const chosen = $("item").value;
  const { kind, name } = setup.catalogue[chosen] ?? { kind: chosen, name: $("free-text").value };
  const order = await change("draft", { kind, name });
  if (!order) return;
  notify("");
  setDraft(order);
  $("signing").focus();
}

function endSigning(outcome) {
  notify(`${nameOf(draft)}: ${outcome}`);
  setDraft(null);
}

async function finishSigning(event) {
  // This button takes the place of "Sign…": a double click there must not skip the cards.
  if (event.detail > 1) return;
  $("finish").disabled = true;
  const signed = await change("sign", { orders: [draft] });
  $("finish").disabled = false;
  if (!signed) return;
  endSigning("signed.");
  showChart();
}

async function accept(card, suggestions) {
  const hook = currentHook();
  const actions = suggestions.flatMap((suggestion) => suggestion.actions ?? []);
  const orders = actions.filter(({ type }) => type === "create").map(({ resource }) => resource);
  if (!(await change("sign", { orders }))) return false;
  const added = `${orders.length} ${orders.length === 1 ? "order" : "orders"} added to the chart.`;
  const removesDraft = ({ type, resourceId }) =>
    type === "delete" && resourceId === `${draft.resourceType}/${draft.id}`;
  if (draft && actions.some(removesDraft)) endSigning(`removed. ${orders.length ? added : ""}`);
  else notify(draft ? `${added} ${nameOf(draft)} is still unsigned.` : added);
  showChart();
  const uuids = suggestions.map(({ uuid }) => uuid);
  api("accepted", { hook, card: card.uuid, suggestions: uuids }).then(({ error }) => {
    if (error) notify(`That is in the chart, but the feedback did not reach the service. ${error}`, true);
  });
  return true;
}

async function override(card, reason) {
  const whose = patient;
  const sent = await change("overridden", { hook: currentHook(), card: card.uuid, reason });
  if (sent) overrode.add(whose);
  return !!sent;
}

async function launch({ url, appContext }, inTab) {
  // A browser lets a tab open only during the click itself.
  const tab = inTab ? window.open() : null;
  if (inTab && !tab) return notify("The browser blocked the new tab.", true);
  const whose = patient;
  const launched = await change("launch", { url, appContext });
  if (!launched) return tab?.close();
  const closed = () => whose === patient && again();
  if (tab) showInTab(tab, launched.url, closed);
  else showInFrame(launched.url, $("banner").querySelector("h1").textContent, closed);
}

function showRaw() {
  $("raw-title").textContent = `POST ${exchange.url}`;
  $("raw-token").textContent = `Bearer token, signed with ES384: ${JSON.stringify(exchange.claims, null, 1)}`;
  $("raw-status").textContent = exchange.status ? `Response: HTTP ${exchange.status}` : "No response";
  $("raw-request").textContent = JSON.stringify(exchange.request, null, 2);
  $("raw-response").textContent = exchange.status ? JSON.stringify(exchange.response, null, 2) : "";
  $("raw").showModal();
}

async function reset() {
  const { error } = await api("reset", {});
  overrode.clear();
  sessionStorage.clear(); // where the app, in its frame, keeps unsaved answers
  openChart();
  notify(error ?? "Every order, answer and override made in the demo has been discarded.", !!error);
}

function toggleFreeText() {
  const field = $("free-text");
  field.hidden = field.disabled = $("item").value in setup.catalogue;
  field.placeholder = `Name of the ${$("item").value}`;
  field.value = "";
}

function orderGroup(kind, label) {
  const listed = Object.entries(setup.catalogue).filter(([, item]) => item.kind === kind);
  const options = listed.map(([value, item]) => el("option", { value }, item.name));
  return el("optgroup", { label }, options, el("option", { value: kind }, `Another ${kind}…`));
}

function onSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

setup = await api("setup");
if (setup.error) {
  $("welcome").replaceWith(failure("The page could not start.", setup.error));
} else {
  const origin = setup.server ? `Reading ${setup.server}, never writing · No SMART app` : "Fictional patients";
  $("origin").textContent = `${origin} · Not for patient care`;
  $("item").append(orderGroup("operation", "Operations"), orderGroup("drug", "Drugs"));
  onSubmit($("search"), listPatients);
  onSubmit($("order"), startSigning);
  $("item").onchange = toggleFreeText;
  $("finish").onclick = finishSigning;
  $("cancel").onclick = () => endSigning("cancelled.");
  $("show-raw").onclick = showRaw;
  $("worklist").hidden = Boolean(setup.server);
  $("reset").onclick = reset;
  window.onhashchange = () => {
    $("app").close();
    openChart();
    $("banner").focus();
  };
  // A click on the open patient changes no hash, and should still open the chart anew.
  $("patients").onclick = ({ target }) => {
    if (target.closest("a")?.hash === location.hash) window.onhashchange();
  };
  listPatients();
  openChart();
}
