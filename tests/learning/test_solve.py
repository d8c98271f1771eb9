import math

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from fedfire.api.recipes import new_recipe
from fedfire.api.settings import Settings
from fedfire.data.dataset import load_dataset
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import in_split
from fedfire.detector.dinov2 import ROW_SCALE, Dinov2
from fedfire.detector.model import Model
from fedfire.detector.ridge import HEAD
from fedfire.learning.evaluation import Evaluation
from fedfire.learning.features import Features
from fedfire.learning.recipe import Sum, Work
from fedfire.learning.solve import RIDGE
from fedfire.privacy.noise import Noise, gaussian_sigma


@pytest.fixture(scope="module")
def pictures(scenes):
    return load_dataset([scenes]).pictures


@pytest.fixture(scope="module")
def recipe(backbone, pictures):
    recipe = new_recipe(Settings(backbone=backbone), {"all": pictures}, CLASSES)
    recipe.prepare(pictures)
    return recipe


def test_the_head_is_scikit_learns_ridge_on_the_pooled_pictures(solved, backbone, pictures):
    training = in_split(pictures, "train")
    rows = Features(Dinov2(backbone)).rows(training) / ROW_SCALE
    targets = np.eye(3)[[CLASSES.index(picture.label) for picture in training]]
    expected = Ridge(RIDGE, fit_intercept=False).fit(rows, targets).coef_.T
    np.testing.assert_allclose(Model.load(solved.model).tensors[HEAD], expected, atol=1e-7)


def test_the_sums_equal_naive_integer_sums(recipe, backbone, pictures):
    rows = Features(Dinov2(backbone)).rows(pictures).astype(np.int64)
    gram = recipe.contribute(Work(1, "a", pictures * 30, {}))["gram"]
    assert (gram == 30 * sum(np.outer(row, row) for row in rows)[np.triu_indices(65)]).all()


def test_one_picture_moves_the_scaled_sums_by_at_most_one_and_nearly_one(recipe, pictures):
    for picture in pictures[::10]:
        sums = recipe.contribute(Work(1, "a", [picture], {}))
        length = math.hypot(
            *(np.linalg.norm(sums[n] / s) for n, s in recipe.sensitivities().items())
        )
        assert 0.999 < length <= 1


def test_the_noise_in_the_sums_and_counts_has_the_scale_that_the_bound_needs(recipe, pictures):
    draws = [recipe.contribute(Work(1, "a", [], {}, Noise(3.0))) for _ in range(40)]
    for name, size in recipe.sensitivities().items():
        assert np.std([draw[name] / size for draw in draws]) == pytest.approx(3, rel=0.05)
    scoring = recipe.scoring(Model(recipe.card, {HEAD: np.zeros((65, 3))}))
    evaluation, share = Evaluation(True, None), Noise.shared(8, honest_sites=50)
    cells = []
    for _ in range(60):
        shares = [evaluation.contribute(scoring, CLASSES, [], share) for _ in range(50)]
        cells += [sum(arrays[name] for arrays in shares).ravel() for name in shares[0]]
    assert np.concatenate(cells).shape == (60 * 2 * (4 + 9),)
    assert np.concatenate(cells).std() / 2**16 == pytest.approx(
        gaussian_sigma(8) * 2**0.5, rel=0.11
    )


def test_slight_noise_leaves_the_counts_readable(recipe, pictures):
    scoring = recipe.scoring(Model(recipe.card, {HEAD: np.zeros((65, 3))}))
    evaluation = Evaluation(True, None)
    tally = evaluation.tally(evaluation.contribute(scoring, CLASSES, pictures, Noise(0.01)), "test")
    assert tally.histogram.sum() == tally.confusion.sum() == len(in_split(pictures, "test"))


def test_heavy_noise_shrinks_the_head_instead_of_blowing_it_up(recipe, pictures):
    def head(sigma):
        sums = recipe.contribute(Work(1, "a", pictures, {}, Noise(sigma) if sigma else None))
        update = recipe.update({}, Sum(sums, "id", sigma**2))
        assert update.pictures == (None if sigma else len(pictures))
        return np.linalg.norm(recipe.model(update.state).tensors[HEAD])

    assert head(100.0) < 2 * head(0.0)


def test_features_are_computed_once_even_after_an_interruption(
    backbone, pictures, tmp_path, monkeypatch
):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path))
    computed, row = [], Dinov2.row

    def counting(self, image):
        if len(computed) >= allowed:
            raise KeyboardInterrupt
        computed.append(image.tobytes())
        return row(self, image)

    monkeypatch.setattr(Dinov2, "row", counting)
    allowed = 20
    with pytest.raises(KeyboardInterrupt):
        Features(Dinov2(backbone)).prepare(pictures[:50])
    allowed = math.inf
    for _ in range(2):
        assert Features(Dinov2(backbone)).prepare(pictures[:50] * 2) == []
    assert len(computed) == len(set(computed)) == 50
