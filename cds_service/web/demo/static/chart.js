// The patient list, the banner and the chart's lists.

import { el } from "./dom.js";

const ROWS_AT_FIRST = 10;

function day(text) {
  const date = new Date(text);
  if (!/^\d{4}-\d\d-\d\d/.test(text) || Number.isNaN(date.getTime())) return text;
  // A date without a time parses as midnight UTC, and must not slip to the day before.
  const timeZone = text.includes("T") ? undefined : "UTC";
  return date.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone });
}

const age = (patient) => (patient.deceased ? "deceased" : patient.age !== null && `${patient.age} y`);
const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function patientLink(patient, stop) {
  const link = el(
    "a",
    { href: `#${patient.id}` },
    el("strong", {}, patient.name),
    el("span", { className: "muted" }, joined(age(patient), stop?.shows ?? patient.id)),
  );
  return el("li", {}, link);
}

export function banner(patient) {
  const born = patient.born && `born ${day(patient.born)}`;
  const id = patient.mrn ? `MRN ${patient.mrn}` : `id ${patient.id}`;
  return [
    el("h1", {}, patient.name),
    el("span", { className: "muted" }, joined(age(patient), patient.sex, born, id)),
  ];
}

function row(entry) {
  const name = el(
    "span",
    {},
    entry.name,
    entry.value && el("strong", {}, ` ${entry.value}`),
    entry.status && el("span", { className: "badge" }, entry.status),
  );
  const aside = entry.new
    ? el("span", { className: "badge new" }, "new")
    : el("span", { className: "muted" }, entry.note || day(entry.date));
  return el("li", {}, name, aside);
}

export function section({ title, rows, gaps }) {
  const list = (entries) => el("ul", {}, entries.map(row));
  const rest = rows.slice(ROWS_AT_FIRST);
  return el(
    "section",
    { className: "panel", ariaLabel: title },
    el("h2", {}, title),
    gaps.map((gap) => el("p", { className: "gap" }, `Incomplete. ${gap}`)),
    !rows.length && !gaps.length && el("p", { className: "muted" }, "None recorded"),
    list(rows.slice(0, ROWS_AT_FIRST)),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), list(rest)),
  );
}
