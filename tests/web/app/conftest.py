from contextlib import ExitStack

import pytest

from tests.web.app.clinic import clinic_in


@pytest.fixture
def open_clinic(tmp_path):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(clinic_in(tmp_path, **options))


@pytest.fixture
def clinic(open_clinic):
    return open_clinic()
