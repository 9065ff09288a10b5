import pytest

# Before they are imported, so that their assertions explain themselves.
pytest.register_assert_rewrite("tests.support")

from tests.support.ehr import Ehr  # noqa: E402
from tests.support.needs import SHARED, need  # noqa: E402

pytest_plugins = ["tests.support.servers"]


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), "needs the reference data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def ehr(tmp_path_factory):
    return Ehr(tmp_path_factory.mktemp("ehr"), timezone="UTC")
