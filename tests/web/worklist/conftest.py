from contextlib import ExitStack

import pytest

from tests.web.worklist.team import team_in


@pytest.fixture
def open_team(tmp_path):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(team_in(tmp_path, **options))


@pytest.fixture
def team(open_team):
    return open_team()
