import pytest

from tests.support.batches import ward, write_export


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """However a test ends its run, no chart may stay behind."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.glob("delirium-cds-*"))


@pytest.fixture
def export(tmp_path):
    return write_export(tmp_path / "export", ward())
