"""The results, in Markdown."""

import platform
import re
from pathlib import Path
from statistics import mean, median

from benchmarks.cases import Case
from benchmarks.measure import Samples

_SERVERS = "ours", "peer-plain", "peer-tuned", "peer-typed"
_COLUMNS = (
    "Hook",
    "Resources",
    "Request, kB",
    "Ours, ms",
    "Peer, ms",
    "Peer tuned, ms",
    "Peer typed, ms",
    "Ours / peer",
    "Ratio across rounds",
    "Ours / tuned",
    "Spread of each",
)


def markdown(cases: list[Case], samples: Samples, rss: int, settings: str) -> str:
    rows = [_COLUMNS, ("---", *["---:"] * (len(_COLUMNS) - 1))]
    rows += [_row(case, samples) for case in cases]
    rounds = max(map(len, samples.values()))
    return "\n".join(
        [
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
            f"Server CPU per call, median of {rounds} rounds; spread is (max − min) / median.",
            f"Our worker's RSS after the run: {rss / 1e6:.0f} MB.",
            f"{settings}; {_processor()}; Python {platform.python_version()}.",
        ]
    )


def _row(case: Case, samples: Samples) -> tuple[str, ...]:
    ours, peer, tuned, _ = series = [samples[case.hook, case.size, name] for name in _SERVERS]
    ratios = [mine / theirs for mine, theirs in zip(ours, peer, strict=True)]
    return (
        case.hook,
        f"{case.size:,}",
        f"{mean(map(len, case.bodies)) / 1000:,.0f}",
        *(_milliseconds(median(seconds)) for seconds in series),
        f"{median(ours) / median(peer):.2f}",
        f"{min(ratios):.2f}–{max(ratios):.2f}",
        f"{median(ours) / median(tuned):.2f}",
        ", ".join(f"{(max(seconds) - min(seconds)) / median(seconds):.0%}" for seconds in series),
    )


def _milliseconds(seconds: float) -> str:
    decimals = 2 if seconds < 0.01 else 1 if seconds < 0.1 else 0
    return f"{seconds * 1000:,.{decimals}f}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor() or platform.machine()
