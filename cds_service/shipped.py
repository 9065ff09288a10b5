"""Where the shipped data lies: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "mappings").is_dir() else _PACKAGE.parent

MAPPINGS = _ROOT / "mappings"
FIXTURES = _ROOT / "fhir_fixtures"
