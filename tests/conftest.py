import pytest

from tests.support.needs import SHARED, need

# As plugins they bring their fixtures, and their assertions explain themselves.
pytest_plugins = [
    "tests.support.card_rules",
    "tests.support.ehr",
    "tests.support.postgres",
    "tests.support.servers",
]


@pytest.fixture(scope="session", autouse=True)
def patient_store():
    """A busy machine can take a second to set a store up. Outages are tested on a real `serve`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cds_service.store.database.PATIENCE_SECONDS", 60)
        yield


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), "needs the reference data in ../shared")
    return SHARED
