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
  return { input, actions, label: el("label", {}, input, text) };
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
    if (await accept(chosen.flatMap(({ actions }) => actions))) {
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
    reasons.map((reason) => el("option", {}, reason.display)),
  );
  function onsubmit(event) {
    event.preventDefault();
    done(select.value);
  }
  return el("form", { className: "override", onsubmit }, select, el("button", {}, "Override"));
}

// `accept(actions)` resolves to whether the actions were applied.
export function cardView(card, accept) {
  const indicator = card.indicator in INDICATORS ? card.indicator : "info";
  const article = el("article", { className: `card ${indicator}`, tabIndex: -1 });
  const head = el(
    "div",
    { className: "summary" },
    el("span", { className: "indicator" }, INDICATORS[indicator]),
    el("h3", {}, card.summary),
  );
  function overridden(reason) {
    article.className = "card overridden";
    article.replaceChildren(head, el("p", { className: "source" }, `Overridden: ${reason}`));
    article.focus();
  }
  const source = link(card.source?.label, card.source?.url);
  const parts = [
    head,
    // The only markup in the page that we do not build: the server rendered it with HTML off.
    card.html && el("div", { className: "detail", innerHTML: card.html }),
    el(
      "div",
      { className: "actions" },
      card.suggestions && suggestions(card, accept),
      card.overrideReasons && override(card.overrideReasons, overridden),
    ),
    el("p", { className: "source" }, "Source: ", source),
  ];
  article.append(...parts.filter(Boolean));
  return article;
}
