import pytest

from tests.census.hospital import Hospital


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


@pytest.fixture
def on_either_store(tmp_path, store):
    return Hospital(tmp_path, store)
