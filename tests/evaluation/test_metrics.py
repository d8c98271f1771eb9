from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from fedfire.data.labels import CLASSES
from fedfire.evaluation.counts import GRID, ScoreCounts
from fedfire.evaluation.metrics import MIN_MOSAICS, MOSAIC_ALLOWANCE, roc, score, wilson
from fedfire.evaluation.round import EvaluationRound
from fedfire.model.prediction import alarm_scores, sigmoid
from tests.support.runs import made_up


def sample(size, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, 3, size)
    pictures = [made_up(n, CLASSES[at]) for n, at in enumerate(truth)]
    return pictures, truth, rng.normal(size=(size, 3)) + 2 * np.eye(3)[truth]


@pytest.mark.parametrize("threshold", [0.5, float(GRID[1100])])
def test_the_scores_agree_with_scikit_learn(threshold):
    pictures, truth, logits = sample(2000)
    counts = ScoreCounts.of(pictures, logits, CLASSES, GRID)
    scores, event, alarm = score(counts, threshold), truth < 2, alarm_scores(logits) >= threshold
    for rates, said in ((scores, alarm), (scores.likeliest, logits.argmax(1) < 2)):
        assert rates.acc == sk.accuracy_score(event, said)
        assert rates.tpr == sk.recall_score(event, said)
        assert rates.fpr == pytest.approx(1 - sk.recall_score(~event, ~said))
    assert scores.auc == pytest.approx(sk.roc_auc_score(event, alarm_scores(logits)), abs=1e-4)
    assert sk.auc(*zip(*roc(counts), strict=True)) == pytest.approx(scores.auc)
    assert scores.acc3 == sk.accuracy_score(truth, logits.argmax(1))
    rows = [list(row.values()) for row in scores.confusion.values()]
    assert rows == sk.confusion_matrix(truth, logits.argmax(1)).tolist()


def test_an_undefined_rate_is_none_and_two_classes_map_by_name():
    counts = ScoreCounts.of(
        [made_up(1, "smoke")], np.array([[0.0, 1.0]]), ("fire", "neutral"), GRID
    )
    scores = score(counts, 0.5)
    assert (scores.tpr, scores.fpr, scores.auc, scores.intervals["fpr"]) == (0, None, None, None)
    assert scores.confusion["smoke"] == {"fire": 0, "smoke": 0, "neutral": 1}


@pytest.mark.parametrize(("hits", "tries"), [(0, 10), (7, 10), (200, 200)])
def test_wilson_agrees_with_scipy(hits, tries):
    expected = stats.binomtest(hits, tries).proportion_ci(method="wilson")
    assert wilson(hits / tries, tries) == pytest.approx(tuple(expected), abs=1e-6)


def test_intervals_hold_when_a_videos_frames_fail_together():
    rng, sizes = np.random.default_rng(0), [25] * 8 + [1] * 100
    pictures = [made_up((g, n), group=str(g)) for g, size in enumerate(sizes) for n in range(size)]
    ours, naive = [], []
    for _ in range(200):
        caught = np.repeat(rng.random(len(sizes)) < 0.9, sizes)
        scores = score(
            ScoreCounts.of(pictures, np.c_[caught, ~caught] * 1.0, ("fire", "neutral"), GRID), 0.5
        )
        for covered, (low, high) in (
            (ours, scores.intervals["tpr"]),
            (naive, wilson(scores.tpr, 300)),
        ):
            covered.append(low <= 0.9 <= high)
    assert np.mean(ours) >= 0.93
    assert np.mean(naive) < 0.6


@pytest.mark.parametrize("target", [0.01, 0.05])
def test_the_threshold_is_the_lowest_that_meets_the_target(target):
    pictures, truth, logits = sample(3000)
    threshold, _ = EvaluationRound(False, None).threshold(
        ScoreCounts.of(pictures, logits, CLASSES, GRID), target
    )
    neutral = alarm_scores(logits)[truth == 2]
    assert (neutral >= threshold).mean() <= target < (neutral >= GRID[threshold > GRID][-1]).mean()


@pytest.mark.parametrize(
    ("neutrals", "noisy", "standing", "expected", "said"),
    [
        (199, False, None, 0.5, "likeliest class"),
        (199, False, 0.7, 0.7, "threshold of the model that it adds to"),
        (900, True, None, 0.5, "with noise"),
        (900, True, 0.7, 0.7, "threshold of the model that it adds to"),
        (200, False, None, pytest.approx(0.27, abs=0.005), "at most 1%"),
        (900, False, 0.7, 0.7, "20 fire or smoke validation pictures. The sites have 0"),
    ],
)
def test_thin_or_noisy_validation_sets_no_threshold(neutrals, noisy, standing, expected, said):
    evaluation, pictures = (
        EvaluationRound(noisy, standing),
        [made_up(n, "neutral") for n in range(neutrals)],
    )
    counts = ScoreCounts.of(
        pictures, np.tile([0.0, 0.0, 1.0], (neutrals, 1)), CLASSES, evaluation.edges
    )
    threshold, note = evaluation.threshold(counts, 0.01)
    assert threshold == expected
    assert said in note


@pytest.mark.parametrize(("mosaics", "lead"), [(1000, 2.0), (1000, -9.0), (MIN_MOSAICS - 1, 2.0)])
def test_the_tile_threshold_holds_mosaics_to_their_allowance(mosaics, lead):
    pictures, _, logits = sample(3000)
    tiles = sigmoid(np.random.default_rng(0).normal(lead, 1, mosaics))
    histogram = np.bincount(np.searchsorted(GRID, tiles, "right"), minlength=len(GRID) + 1)
    counts = replace(ScoreCounts.of(pictures, logits, CLASSES, GRID), mosaics=histogram)
    threshold, _ = EvaluationRound(False, None).threshold(counts, 0.02)
    scores = score(counts, threshold)
    if mosaics < MIN_MOSAICS:
        assert scores.tile_threshold is None
    elif lead < 0:
        assert scores.tile_threshold == threshold
    else:
        below = GRID[scores.tile_threshold > GRID][-1]
        allowed = MOSAIC_ALLOWANCE * scores.fpr
        assert (tiles >= scores.tile_threshold).mean() <= allowed < (tiles >= below).mean()
