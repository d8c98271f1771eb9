import pytest

from tests.support.file_host import file_host


@pytest.fixture
def host(tmp_path, monkeypatch):
    with file_host(tmp_path / "host", monkeypatch) as server:
        yield server
