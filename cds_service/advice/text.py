"""Small pieces of card text."""

import re
from collections.abc import Iterable

from cds_service.models.result import band_of

_LONGEST_QUOTE = 80
# Markdown's and HTML's active characters, and those that turn an address into a link.
_ACTIVE = re.compile(r"[\\`*_\[\]#|~!@:]|(?<=www)\.", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def quoted(chart_text: str) -> str:
    """Chart text, made to stay text in the middle of a line of Markdown."""
    text = " ".join("".join(c if c.isprintable() else " " for c in chart_text[:400]).split())
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - 1] + "…"
    return _ACTIVE.sub(r"\\\g<0>", text).translate(_ENTITIES)


def listed(items: Iterable[str]) -> str:
    *first, last = [*dict.fromkeys(items)] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def line(heading: str, items: Iterable[str]) -> str:
    """A bold heading and its items; nothing if there are none."""
    text = "; ".join(dict.fromkeys(items))
    return f"**{heading}:** {text}." if text else ""


def _whole(probability: float) -> int:
    """Never rounded up into the next band, nor to nothing or to certainty."""
    rounded = round(probability * 100)
    if band_of(rounded / 100) != band_of(probability):
        rounded -= 1
    return min(max(rounded, 1), 99)


def percent(low: float, high: float | None = None) -> str:
    ends = dict.fromkeys(_whole(end) for end in (low, high) if end is not None)
    return "–".join(map(str, ends)) + "%"


def place(rank: float) -> str:
    """Among the site's patients, in words that cannot be taken for a risk."""
    tenths = min(int(rank * 10), 9)
    return f"above {tenths} in 10" if tenths else "among the lowest tenth"
