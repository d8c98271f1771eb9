import numpy as np
import pytest
from sklearn import metrics

from fedfire.study.comparison import Difference, MethodScores, best_threshold, is_event
from fedfire.study.context import subsample
from tests.support.runs import made_up

LABELS = ("fire", "smoke", "neutral")
PICTURES = [made_up(n, LABELS[n % 3], "test") for n in range(300)]
TRUTH = is_event(PICTURES)


def method_scores(noise, seed, pictures=PICTURES):
    margins = 2.0 * TRUTH - 1 + np.random.default_rng(seed).normal(0, noise, len(TRUTH))
    return MethodScores(pictures, margins.round(1)[None])


@pytest.mark.parametrize("seed", range(3))
def test_the_rates_are_those_of_scikit_learn(seed):
    own = method_scores(1.5, seed)
    (margins,), (scores,) = own.margins, own.scores
    assert scores.acc == pytest.approx(metrics.accuracy_score(TRUTH, margins >= 0))
    assert scores.tpr == pytest.approx(metrics.recall_score(TRUTH, margins >= 0))
    assert scores.fpr == pytest.approx(1 - metrics.recall_score(~TRUTH, margins < 0))
    assert scores.auc == pytest.approx(metrics.roc_auc_score(TRUTH, margins))


def test_no_threshold_is_more_accurate_than_the_best():
    (margins,) = method_scores(1.5, 0).margins
    cut, acc = best_threshold(PICTURES, margins)
    assert acc == pytest.approx(metrics.accuracy_score(TRUTH, margins >= cut))
    assert acc == pytest.approx(max(metrics.accuracy_score(TRUTH, margins >= m) for m in margins))


def test_a_lead_holds_fails_or_cannot_be_told():
    sharp, blunt = method_scores(0.3, 0), method_scores(2, 1)
    assert (Difference.of(sharp, blunt).is_better, Difference.of(sharp, blunt).is_near) == (
        "holds",
        "fails",
    )
    assert Difference.of(blunt, sharp, "fpr").is_better == "fails"
    assert Difference.of(blunt, method_scores(2.1, 1)).is_better == "cannot be told"
    assert Difference.of(sharp, method_scores(0.3, 3)).is_near == "holds"
    assert Difference.of(sharp, blunt).points == pytest.approx(
        sharp.percent("acc") - blunt.percent("acc"), abs=0.1
    )


def test_two_methods_that_always_alarm_are_not_shown_to_be_equally_good():
    always = MethodScores(PICTURES, np.ones((1, len(PICTURES))))
    assert (
        Difference.of(always, always).is_near
        == Difference.of(always, always).is_no_worse
        == "cannot be told"
    )


def test_the_frames_of_one_video_are_one_piece_of_evidence():
    filmed = [made_up(n, LABELS[n % 3], "test", "film" if n < 40 else None) for n in range(300)]
    right = np.where(TRUTH, 1.0, -1.0)[None]
    wrong_on_the_film = right * np.where(np.arange(300) < 40, -1, 1)
    for pictures, verdict in ((PICTURES, "holds"), (filmed, "cannot be told")):
        lead = Difference.of(
            MethodScores(pictures, right), MethodScores(pictures, wrong_on_the_film)
        )
        assert lead.is_better == verdict


def test_seeds_that_disagree_widen_the_interval():
    steady = np.vstack([method_scores(0.3, 0).margins] * 2)
    mixed = np.vstack([method_scores(0.3, 0).margins, method_scores(3, 1).margins])
    assert (
        Difference.of(MethodScores(PICTURES, steady), MethodScores(PICTURES, mixed)).is_better
        != "holds"
    )


def test_thinning_keeps_the_classes_and_ignores_the_order():
    few = subsample(PICTURES, {"test": 30})
    assert [sum(p.label == label for p in few) for label in LABELS] == [10, 10, 10]
    assert subsample(PICTURES[::-1], {"test": 30}) == few
