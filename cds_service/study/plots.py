"""Line charts as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from cds_service.study.arrays import Floats
from cds_service.study.page import environment

# The plotting area's edges, in a view of 400 by 310.
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 382, 10, 262


@dataclass(frozen=True)
class Axis:
    label: str
    low: float = 0
    high: float = 1
    percent: bool = True

    def ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        values = [k * step for k in range(first, last + 1)]
        return [(v, f"{v * 100:g}%" if self.percent else f"{v:,g}") for v in values]

    def place(self, values: ArrayLike, start: float, end: float) -> Floats:
        share = (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)
        places: Floats = np.round(start + share * (end - start), 1)
        return places


@dataclass(frozen=True)
class Line:
    name: str
    x: ArrayLike
    y: ArrayLike
    # With these, each point is a dot with a bar from its low to its high.
    bars: tuple[ArrayLike, ArrayLike] | None = None
    # Drawn in grey, as what the others are compared with.
    reference: bool = False


def chart(title: str, x: Axis, y: Axis, lines: Sequence[Line], diagonal: bool = False) -> Markup:
    if diagonal:
        lines = [*lines, Line("Chance", (x.low, x.high), (y.low, y.high), reference=True)]
    page = environment().get_template("chart.html")
    return Markup(
        page.render(
            title=title,
            x=x,
            y=y,
            box=(_LEFT, _RIGHT, _TOP, _BOTTOM),
            x_ticks=[(x.place(value, _LEFT, _RIGHT), text) for value, text in x.ticks()],
            y_ticks=[(y.place(value, _BOTTOM, _TOP), text) for value, text in y.ticks()],
            lines=[_drawn(line, x, y, lines) for line in lines],
        )
    )


def _drawn(line: Line, x: Axis, y: Axis, lines: Sequence[Line]) -> dict[str, object]:
    across, up = x.place(line.x, _LEFT, _RIGHT), y.place(line.y, _BOTTOM, _TOP)
    bars = [y.place(ends, _BOTTOM, _TOP) for ends in line.bars or ()]
    # Points that fall on one pixel are drawn once, so a large cohort makes no large file.
    points = {(round(a), round(b)): f"{a},{b}" for a, b in zip(across, up, strict=True) if b == b}
    alike = [other.name for other in lines if other.reference == line.reference]
    return {
        "name": line.name,
        "style": f"{'reference' if line.reference else 'series'}-{alike.index(line.name) % 5}",
        "points": " ".join(points.values()),
        "dots": list(zip(across, up, *bars, strict=True)) if bars else [],
    }
