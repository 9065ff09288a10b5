"""Renders a report as one HTML file that loads nothing from outside."""

import math
from functools import cache
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

_HERE = Path(__file__).parent
_UNKNOWN = "–"


def render(template: str, **values: object) -> bytes:
    return environment().get_template(template).render(values).encode()


@cache
def environment() -> Environment:
    # The web pages' style sheet is inlined, so that reports look like them.
    folders = _HERE / "templates", _HERE / "labels/templates", _HERE.parent / "web/static"
    found = Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters.update(percent=percent, figure=figure, count=count, interval=interval)
    found.globals["release"] = version("delirium-cds")
    return found


def percent(share: float | None) -> str:
    if share is None or math.isnan(share):
        return _UNKNOWN
    if 0 < share < 0.0005:
        return "<0.1%"
    # Rounding must not turn "few" into none, or "most" into all.
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def figure(value: float | None, digits: int = 2) -> str:
    if value is None or math.isnan(value):
        return _UNKNOWN
    return f"{value:z,.{digits}f}".replace("-", "−")


def count(number: int | None) -> str:
    return _UNKNOWN if number is None else f"{number:,}"


def interval(ends: tuple[float, float] | None, digits: int = 2) -> str:
    if ends is None or math.isnan(ends[0]):
        return _UNKNOWN
    return " to ".join(figure(end, digits) for end in ends)
