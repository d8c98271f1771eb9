import numpy as np
import pytest

from fedfire.data.dataset import load_dataset
from fedfire.privacy.noise import Noise
from fedfire.recipes.interface import Aggregate, LocalWork
from fedfire.recipes.solve.sums import square, upper
from fedfire.runs.settings import resolve
from tests.support.runs import new_recipe

CROSS = "event/patch/cross"


@pytest.fixture(scope="module")
def problem_with(scenes, backbone):
    pictures = load_dataset([scenes]).pictures[::3]
    recipe = new_recipe(resolve({"backbone": backbone}), pictures)

    def check(change=lambda name, array: array, epsilon=None, held=pictures):
        noise = Noise.shared(epsilon, 1) if epsilon else None
        sums = recipe.contribute(LocalWork(1, "a", held, {}, noise))
        arrays = {name: change(name, array) for name, array in sums.items()}
        return recipe.implausibility(Aggregate(arrays, "sum", noise.sigma**2 if noise else 0), 1)

    return check, pictures


@pytest.mark.parametrize("epsilon", [None, 0.01, 1, 100])
@pytest.mark.parametrize("size", [0, 1, 2, 1000])
def test_honest_sums_pass_with_any_noise(problem_with, epsilon, size):
    check, pictures = problem_with
    assert check(epsilon=epsilon, held=pictures[:size]) is None


def not_positive(name, array):
    if name != "event/picture/gram":
        return array
    matrix = square(array)
    matrix[0, 1] = matrix.trace()
    return upper(matrix).astype(np.int64)


@pytest.mark.parametrize("epsilon", [None, 100])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda name, a: -a, "fewer than no"),
        (lambda name, a: a * 2**16, "more than the sites may send"),
        (lambda name, a: a * (1 + 9 * name.endswith("gram")), "number of rows"),
        (lambda name, a: np.append(3 * a[:-1], a[-1]) if "gram" in name else a, "length of 1"),
        (lambda name, a: a[:, ::-1] if name.endswith("picture/cross") else a, "other kind"),
        (lambda name, a: np.vstack([9 * a[:-1], a[-1]]) if name == CROSS else a, "not positive"),
        (not_positive, "not positive"),
    ],
)
def test_sums_that_no_pictures_give(problem_with, change, said, epsilon):
    assert said in problem_with[0](change, epsilon)
