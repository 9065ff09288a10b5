"""What a test needs beyond Python."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def need(present, why):
    """Skip on a developer's machine; fail in CI, where nothing may be missing."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
