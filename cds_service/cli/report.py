"""An assessment as text for a terminal."""

import html
import re
import textwrap
from collections.abc import Iterator

import click

from cds_service.advice.cards import Card
from cds_service.advice.daily import DailyRisk
from cds_service.assess import Assessment
from cds_service.features.inputs import Input

_WIDTH = 100
_COLOURS = {"info": "blue", "warning": "yellow", "critical": "red"}
_MOST_EVIDENCE = 2


def printable(text: str) -> str:
    """Chart text must not drive the terminal."""
    return "".join(c if c.isprintable() else "?" for c in text)


def wrapped(text: str, indent: str = "  ", hanging: str = "  ") -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_on_hyphens=False,
    )


def report(assessment: Assessment) -> str:
    moment = assessment.moment
    title = f"Patient {moment.chart.patient}, as of {moment.rules.calendar.show(moment.at)}"
    lines = [click.style(printable(title), bold=True)]
    if operation := moment.operation:
        name = operation.kind.name if operation.kind else "of unrecognised kind"
        lines.append(wrapped(f"Operation: {name} ({operation.records[0].source})"))
    if daily := assessment.daily:
        figure = (
            DailyRisk.of(daily).words or "it only ranks, and this patient is not in the upper half"
        )
        lines.append(wrapped(f"Daily model: {figure}"))
        lines += [wrapped(f"Raised by: {driver.label}", "    ") for driver in daily.drivers]
    lines += [
        wrapped(f"{name} was not applied: {why}") for name, why in assessment.not_applied.items()
    ]
    lines += [
        wrapped(f"{name} could not be read whole: {why}") for name, why in moment.chart.gaps.items()
    ]
    for card in assessment.cards:
        lines += ["", *_card(card)]
    if not assessment.cards:
        lines.append("  No card.")
    lines += ["", click.style("  Inputs", bold=True)]
    for name, given in assessment.features.items():
        unit = moment.rules.measures[name].unit
        row = f"{name:<22}{_value(given, unit):<14}{_basis(given)}"
        lines.append(wrapped(row, "    ", " " * 36))
    return "\n".join([*lines, ""])


def _card(card: Card) -> Iterator[str]:
    headline = wrapped(f"[{card.indicator}] {card.summary}")
    yield click.style(headline, fg=_COLOURS[card.indicator], bold=True)
    for paragraph in filter(None, card.detail.splitlines()):
        yield wrapped(html.unescape(re.sub(r"\\(.)|\*", r"\1", paragraph)), "    ")


def _value(given: Input, unit: str) -> str:
    if given.value is None:
        return f"{given.at_least} or more" if given.at_least else "unknown"
    if isinstance(given.value, bool):
        return "yes" if given.value else "no"
    return f"{round(given.value, 1):g} {unit}"


def _basis(given: Input) -> str:
    more = len(given.evidence) - _MOST_EVIDENCE
    evidence = ", ".join(given.evidence[:_MOST_EVIDENCE]) + (
        f" and {more} more" if more > 0 else ""
    )
    return "; ".join(filter(None, [given.why, evidence, given.note])) or "none in the chart"
