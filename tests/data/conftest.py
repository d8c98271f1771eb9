from functools import partial

import pytest

from tests.support.sets import read_set


@pytest.fixture
def read(tmp_path):
    return partial(read_set, tmp_path)
