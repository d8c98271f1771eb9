"""The limits on a candidate's error, with errors like those of real runs."""

from types import SimpleNamespace

import pytest

from fedfire.model.model_file import Model
from fedfire.runs.review import Review
from tests.support.consortium import Adding


@pytest.mark.parametrize(
    ("on_earlier", "on_newer", "is_held"),
    [
        pytest.param((0.063, 0.069), (0.091, 0.066), False, id="more of the same"),
        pytest.param((0.062, 0.092), (0.265, 0.065), False, id="many of a new kind"),
        pytest.param((0.090, 0.098), (0.270, 0.123), False, id="hard pictures"),
        pytest.param((0.240, 0.250), (0.260, 0.250), False, id="a weak model"),
        pytest.param((0.062, 0.069), (0.138, 0.112), True, id="a small site's labels swapped"),
        pytest.param((0.062, 0.092), (0.126, 0.040), True, id="scaled sums"),
        pytest.param((0.062, 0.124), (0.900, 0.050), True, id="no gain is worth it"),
    ],
)
def test_what_contradicts_the_earlier_pictures(tmp_path, on_earlier, on_newer, is_held):
    best, candidate = Model(Adding.card, {}), Model(Adding.card, {})
    errors = {"earlier": on_earlier, "newer": on_newer}
    recipe = SimpleNamespace(error_on=lambda state, model: errors[min(state)][model is candidate])
    review = Review(best, "the best", {"earlier": 0}, tmp_path / "comparison.json")
    assert bool(review.objections(recipe, candidate, {"earlier": 0, "newer": 0})) == is_held
