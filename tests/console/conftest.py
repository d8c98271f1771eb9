import pytest

from tests.support.console import logged_in, running_console


@pytest.fixture
def state(tmp_path):
    (folder := tmp_path / "state").mkdir()
    return folder


@pytest.fixture
def url(state):
    with running_console(state) as address:
        yield address


@pytest.fixture
def client(url):
    with logged_in(url) as own:
        yield own
