import pytest

from tests.support.needs import SHARED, need

# As plugins they bring their fixtures, and their assertions explain themselves.
pytest_plugins = [
    "tests.support.card_rules",
    "tests.support.ehr",
    "tests.support.postgres",
    "tests.support.servers",
]


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), "needs the reference data in ../shared")
    return SHARED
