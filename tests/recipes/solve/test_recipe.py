import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from fedfire.data.boxes import Box
from fedfire.data.dataset import load_dataset
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import in_split
from fedfire.evaluation.round import EvaluationRound
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.model_file import Model
from fedfire.model.prediction import alarm_scores
from fedfire.privacy.noise import Noise, gaussian_sigma
from fedfire.recipes.interface import Aggregate, LocalWork
from fedfire.recipes.solve.features import Features
from fedfire.recipes.solve.recipe import HEADS
from fedfire.recipes.solve.samples import MAX_ROWS, TokenSample
from fedfire.recipes.solve.sums import ROW_SCALE, NormalEquations, PictureSums, weights
from fedfire.runs.settings import Settings
from tests.support.backbone import WIDTH
from tests.support.runs import new_recipe


@pytest.fixture(scope="module")
def pictures(scenes):
    return load_dataset([scenes]).pictures


@pytest.fixture(scope="module")
def recipe(backbone, pictures):
    recipe = new_recipe(Settings(backbone=backbone), pictures)
    recipe.prepare(pictures)
    return recipe


def sums_of(recipe, pictures, name="id"):
    return recipe.update(
        {}, Aggregate(recipe.contribute(LocalWork(1, "a", pictures, {})), name)
    ).state


def rows_of(backbone, pictures, head):
    features = Features(Dinov2(backbone))
    return [features.sample(picture).rows(picture.label)[head] for picture in pictures]


@pytest.mark.parametrize("head", HEADS)
def test_a_head_is_scikit_learns_weighted_ridge_on_the_pooled_pictures(
    solved, backbone, pictures, head
):
    training, settings = in_split(pictures, "train"), HEADS[head]
    rows, neutral = (
        rows_of(backbone, training, head),
        np.array([p.label == "neutral" for p in training]),
    )
    weights = np.where(neutral, settings.neutral_weight * (~neutral).sum() / neutral.sum(), 1)
    x, y = np.hsplit(np.vstack(rows) / ROW_SCALE, [-len(settings.outputs)])
    ridge = Ridge(settings.ridge, fit_intercept=False)
    expected = ridge.fit(x, y, np.repeat(weights, list(map(len, rows)))).coef_.T
    np.testing.assert_allclose(
        Model.load(solved.model).tensors[settings.tensor], expected, atol=1e-6
    )


def test_the_sums_equal_naive_integer_sums(recipe, backbone, pictures):
    neutrals = [picture for picture in in_split(pictures, "train") if picture.label == "neutral"]
    rows = np.vstack(rows_of(backbone, neutrals, "patch"))[:, :-2].astype(np.int64)
    sums = recipe.contribute(LocalWork(1, "a", neutrals * 5, {}))
    naive = 5 * sum(np.outer(row, row) for row in rows)
    assert (sums["neutral/patch/gram"] == naive[np.triu_indices(len(naive))]).all()
    assert not sums["event/patch/gram"].any()


def length_of(recipe, picture):
    sums, sizes = recipe.contribute(LocalWork(1, "a", [picture], {})), recipe.sensitivities()
    assert sums.keys() == sizes.keys()
    return math.hypot(*(np.linalg.norm(sums[name] / size) for name, size in sizes.items()))


def test_one_picture_moves_all_the_scaled_sums_together_by_at_most_one(recipe, pictures):
    for picture in pictures[::10]:
        boxed = replace(
            picture, boxes=(Box("fire", 0.2, 0.2, 0.3, 0.3), Box("smoke", 0, 0, 1, 0.6))
        )
        assert max(length_of(recipe, picture), length_of(recipe, boxed)) <= 1


@pytest.mark.parametrize("rows", [MAX_ROWS, 3 * MAX_ROWS])
def test_the_worst_picture_comes_close_to_the_bound(recipe, pictures, monkeypatch, rows):
    token = np.random.default_rng(0).integers(-127, 128, (1, 2, WIDTH), np.int8)
    alike = TokenSample(token.repeat(3, 0), token.repeat(rows, 0), np.zeros(rows, np.int8))
    monkeypatch.setattr(
        Features, "sample", lambda *_: TokenSample.from_bytes(alike.to_bytes(), WIDTH)
    )
    assert 0.995 < length_of(recipe, pictures[0]) <= 1


def test_a_flood_of_one_quiet_cameras_frames_does_not_pull_the_scores_down(
    recipe, pictures, monkeypatch
):
    training = in_split(pictures, "train")
    quiet = [p for p in training if (p.label, p.site) == ("neutral", "town")]
    fires = [p for p in in_split(pictures, "test") if p.label != "neutral"]

    def score_of_fires(state):
        return alarm_scores(recipe.scoring(recipe.model(state)).logits(fires)).mean()

    state = sums_of(recipe, training)
    flooded = state | sums_of(recipe, quiet * 50, "quiet")
    usual, weighted = score_of_fires(state), score_of_fires(flooded)
    monkeypatch.setattr("fedfire.recipes.solve.recipe.weights", lambda parts, _: [1] * len(parts))
    assert score_of_fires(flooded) < usual - 0.05 < weighted


def test_quiet_footage_outweighs_neither_the_fires_nor_the_starters_scenes():
    def masses(own):
        held = [("event", True, 300), ("neutral", True, 200), ("neutral", False, own)]
        parts = [PictureSums(kind, {}, starter, pictures) for kind, starter, pictures in held]
        mass = np.array(weights(parts, 2 / 3)) * [pictures for *_, pictures in held]
        return mass / mass.sum()

    np.testing.assert_allclose(masses(50), [0.6, 0.32, 0.08])
    np.testing.assert_allclose(masses(10**6), [0.6, 0.2, 0.2])


def test_the_cache_follows_a_pictures_label_and_boxes_but_not_their_order(backbone, pictures):
    features, fire = Features(Dinov2(backbone)), next(p for p in pictures if p.label == "fire")
    boxes = (Box("fire", 0, 0, 0.5, 0.5), Box("smoke", 0.5, 0.5, 1, 1))
    changes = [
        {},
        {"label": "smoke"},
        {"boxes": boxes[:1]},
        {"boxes": boxes},
        {"boxes": boxes[::-1]},
    ]
    samples = [features.sample(replace(fire, **change)).to_bytes() for change in changes]
    assert len(set(samples)) == 4
    assert samples[3] == samples[4]


def test_the_noise_in_the_sums_and_counts_has_the_scale_that_the_bound_needs(recipe, solved):
    draws = [recipe.contribute(LocalWork(1, "a", [], {}, Noise(3.0))) for _ in range(40)]
    for name, size in recipe.sensitivities().items():
        assert np.std([draw[name] / size for draw in draws]) == pytest.approx(3, rel=0.05)
    scoring = recipe.scoring(Model.load(solved.model))
    evaluation, share = EvaluationRound(True, None), Noise.shared(8, honest_sites=50)
    cells = []
    for _ in range(60):
        shares = [evaluation.contribute(scoring, CLASSES, [], share) for _ in range(50)]
        cells += [sum(arrays[name] for arrays in shares).ravel() for name in shares[0]]
    assert np.concatenate(cells).shape == (60 * 2 * (4 + 9),)
    assert np.concatenate(cells).std() / 2**16 == pytest.approx(
        gaussian_sigma(8) * 2**0.5, rel=0.11
    )


def test_slight_noise_leaves_the_counts_readable(recipe, solved, pictures):
    scoring = recipe.scoring(Model.load(solved.model))
    evaluation = EvaluationRound(True, None)
    counts = evaluation.counts(
        evaluation.contribute(scoring, CLASSES, pictures, Noise(0.01)), "test"
    )
    assert counts.histogram.sum() == counts.confusion.sum() == len(in_split(pictures, "test"))


def test_heavy_noise_shrinks_the_head_instead_of_blowing_it_up(recipe, pictures):
    def head(sigma):
        sums = recipe.contribute(LocalWork(1, "a", pictures, {}, Noise(sigma) if sigma else None))
        update = recipe.update({}, Aggregate(sums, "id", sigma**2))
        assert update.pictures == (None if sigma else len(pictures))
        tensors = recipe.model(update.state).tensors
        return np.array([np.linalg.norm(tensors[each.tensor]) for each in HEADS.values()])

    assert (head(100.0) < 2 * head(0.0)).all()


def test_a_patch_head_of_pure_noise_has_next_to_no_say():
    rng, width = np.random.default_rng(0), 300
    cross = rng.normal(0, 5, (width, 2))
    cross[-1] = 500
    equations = NormalEquations(np.diag([0] * (width - 1) + [1e7]), cross, 5.0, 5.0)
    head, noise_bias = equations.solve(0.2)
    assert np.linalg.norm(equations.levelled(head, noise_bias)[0]) < 0.2 * np.linalg.norm(head)
    assert (equations.levelled(head, 0.0)[0] == head).all()


def test_features_are_computed_once_even_after_an_interruption(
    backbone, pictures, tmp_path, monkeypatch
):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path))
    computed, row = [], Dinov2.tokens

    def counting(self, image):
        if len(computed) >= allowed:
            raise KeyboardInterrupt
        computed.append(image.tobytes())
        return row(self, image)

    monkeypatch.setattr(Dinov2, "tokens", counting)
    allowed = 20
    with pytest.raises(KeyboardInterrupt):
        Features(Dinov2(backbone)).prepare(scored=pictures[:50])
    allowed = math.inf
    for _ in range(2):
        assert Features(Dinov2(backbone)).prepare(scored=pictures[:50] * 2) == []
    assert len(computed) == len(set(computed)) == 50
