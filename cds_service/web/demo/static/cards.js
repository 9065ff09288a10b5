// One CDS Hooks card, as an EHR shows it.

import { el } from "./dom.js";

const INDICATORS = { info: "Information", warning: "Warning", critical: "Critical" };

function link(label, url) {
  if (!/^https?:\/\//.test(url ?? "")) return label;
  return el("a", { href: url, target: "_blank", rel: "noreferrer" }, label);
}

function choice(suggestion, type) {
  const input = el("input", { type, name: "suggestion", checked: !!suggestion.isRecommended });
  const actions = suggestion.actions ?? [];
  const wording = actions.map((action) => action.description).join("; ") || suggestion.label;
  // Where the wording opens with the label, bold makes a long list quick to scan.
  const lead = wording.startsWith(suggestion.label) ? suggestion.label : "";
  const text = el("span", {}, el("strong", {}, lead), wording.slice(lead.length));
  return { input, suggestion, label: el("label", {}, input, text) };
}

function suggestions(card, accept) {
  const type = card.selectionBehavior === "at-most-one" ? "radio" : "checkbox";
  const choices = card.suggestions.map((suggestion) => choice(suggestion, type));
  const ticked = () => choices.filter(({ input }) => input.checked && !input.disabled);
  const button = el("button", { className: "primary" }, "Accept selected");
  const update = () => (button.disabled = !ticked().length);

  async function onsubmit(event) {
    event.preventDefault();
    const chosen = ticked();
    button.disabled = true;
    if (await accept(card, chosen.map(({ suggestion }) => suggestion))) {
      for (const { input } of type === "radio" ? choices : chosen) input.disabled = true;
      for (const { label } of chosen) label.append(el("span", { className: "badge new" }, "accepted"));
    }
    update();
  }

  update();
  const labels = choices.map(({ label }) => label);
  const fields = el("fieldset", {}, el("legend", {}, "Suggestions"), labels);
  return el("form", { onsubmit, onchange: update }, fields, button);
}

function override(reasons, done) {
  const select = el(
    "select",
    { required: true, ariaLabel: "Reason to override" },
    el("option", { value: "" }, "Reason to override…"),
    reasons.map((reason, value) => el("option", { value }, reason.display)),
  );
  function onsubmit(event) {
    event.preventDefault();
    done(reasons[select.value]);
  }
  return el("form", { className: "override", onsubmit }, select, el("button", {}, "Override"));
}

function cardLink(found, launch) {
  if (found.type !== "smart") return link(found.label, found.url);
  const button = (label, className, inTab) =>
    el("button", { type: "button", className, onclick: () => launch(found, inTab) }, label);
  const both = [button(found.label, "launch", false), button("in a new tab", "link", true)];
  return el("span", {}, both);
}

// `on.accept(card, suggestions)` and `on.override(card, reason)` resolve to whether they worked.
export function cardView(card, on) {
  const indicator = card.indicator in INDICATORS ? card.indicator : "info";
  const article = el("article", { className: `card ${indicator}`, tabIndex: -1 });
  const head = el(
    "div",
    { className: "summary" },
    el("span", { className: "indicator" }, INDICATORS[indicator]),
    el("h3", {}, card.summary),
  );
  async function overridden(reason) {
    if (!(await on.override(card, reason))) return;
    const again = el("button", { type: "button", className: "link", onclick: on.again }, "Ask it again");
    const said = `Overridden: ${reason.display}. The service has been told. `;
    article.className = "card overridden";
    article.replaceChildren(head, el("p", { className: "source" }, said, again));
    article.focus();
  }
  const source = link(card.source?.label, card.source?.url);
  const parts = [
    head,
    // The only markup in the page that we do not build: the server rendered it with HTML off.
    card.html && el("div", { className: "detail", innerHTML: card.html }),
    card.links && el("div", { className: "links" }, card.links.map((one) => cardLink(one, on.launch))),
    el(
      "div",
      { className: "actions" },
      card.suggestions && suggestions(card, on.accept),
      card.overrideReasons && override(card.overrideReasons, overridden),
    ),
    el("p", { className: "source" }, "Source: ", source),
  ];
  article.append(...parts.filter(Boolean));
  return article;
}
