import pytest

from tests.support.needs import SHARED, need


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), "needs the reference data in ../shared")
    return SHARED
