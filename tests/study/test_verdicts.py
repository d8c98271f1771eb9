"""Each rule of docs/study.md's table of verdicts, on made-up results."""

from types import SimpleNamespace

import numpy as np
import pytest

from fedfire.federation.checkpoint import RoundRecord
from fedfire.study.comparison import MethodScores, is_event
from fedfire.study.context import Trial
from fedfire.study.parts import convergence, overhead
from fedfire.study.rivals import claims
from fedfire.study.scales import SCALES
from fedfire.study.timing import RoundCost
from tests.support.runs import made_up

HOLDS, FAILS, UNTOLD = "holds", "fails", "cannot be told"
ROUNDS = np.arange(1, 21)
PICTURES = [made_up(n, ("fire", "neutral")[n % 2], "test") for n in range(1000)]


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("fedfire.study.comparison._DRAWS", 300)


def curves(each):
    """Two federated, and then two central."""
    return {str(at): convergence.Curves(*[values[None]] * 3) for at, values in enumerate(each)}


@pytest.mark.parametrize(
    ("arrivals", "verdict"),
    [
        ((7, 11, 13, 16), HOLDS),
        ((7, 11, 13, 99), HOLDS),
        ((4, 6, 1, 2), FAILS),
        ((99, 99, 99, 20), FAILS),
        ((7, 14, 13, 16), UNTOLD),
        ((99, 99, 99, 99), UNTOLD),
    ],
)
def test_the_order_of_arrival(arrivals, verdict):
    acc = curves(np.where(at <= ROUNDS, 80, 79.9) for at in arrivals)
    assert convergence._order_claim(acc).verdict == verdict


@pytest.mark.parametrize(
    ("wins", "verdict"), [((8, 10), HOLDS), ((7, 10), UNTOLD), ((3, 3), UNTOLD), ((2, 10), FAILS)]
)
def test_the_loss_is_judged_on_the_first_half_of_the_rounds(wins, verdict):
    central = [np.where(won >= ROUNDS, 2, 0) for won in wins]
    assert convergence._loss_claim(curves([np.ones(20), np.ones(20), *central])).verdict == verdict


def timed(added_s, pictures=100, model="same", **settings):
    """A site trains for 98 s, and all else in a plain round takes 1 s."""
    record = RoundRecord.model_construct(sites=("a",), pictures=pictures, bytes_up=10**6)
    own, plain = (
        Trial.model_construct(
            rounds=(record,), costs=[RoundCost(sites_s=[98], rest_s=rest_s)], tensors_sha256=sha256
        )
        for rest_s, sha256 in ((1 + added_s, model), (1, "same"))
    )
    return overhead.TimedRound({"scheme": "threshold"} | settings, own, plain)


@pytest.mark.parametrize(
    ("papers", "other", "verdict"),
    [
        (timed(0.9), timed(0.9), HOLDS),
        (timed(0.9), timed(5, scheme="masked"), HOLDS),
        (timed(0.9), timed(1.1), UNTOLD),
        (timed(1.1), timed(0.9), UNTOLD),
        (timed(1.1, pictures=3780), timed(0.9), FAILS),
    ],
)
def test_the_one_percent(papers, other, verdict):
    assert overhead._claims(papers, [papers, other], 100)[0].verdict == verdict


def test_a_round_in_two_tables_counts_once():
    rounds = [timed(1), timed(1), timed(1, model="other", rsa_bits=4096)]
    exact = overhead._claims(rounds[0], rounds, 100)[2]
    assert (exact.found[:6], exact.verdict) == ("1 of 2", UNTOLD)


def method_scores(wrong):
    """Wrong on so many percent of the events, and of the neutral pictures."""
    right = np.where(is_event(PICTURES), 1.0, -1.0)
    return MethodScores(PICTURES, (right * np.where(np.arange(1000) < 10 * wrong, -1, 1))[None])


def verdicts(fedavg, yolo_on_all=20, yolo_on_boxed=20, scale="cpu"):
    """On table 4's figures, on Han, on Khalil, and the two on YOLOv3."""
    each = {"fedavg": fedavg, "solve": 0, claims.HAN: 40, claims.KHALIL: 0}
    scores_by_method = {
        m: dict.fromkeys((claims.ALL, claims.BOXED), method_scores(w)) for m, w in each.items()
    }
    scores_by_method[claims.YOLO] = {
        claims.ALL: method_scores(yolo_on_all),
        claims.BOXED: method_scores(yolo_on_boxed),
    }
    study = SimpleNamespace(everything=PICTURES, scale=SCALES[scale])
    return [claim.verdict for claim in claims.claims_on(study, scores_by_method)[:5]]


def test_a_verdict_on_yolo_must_hold_at_the_sites_with_boxes_too():
    assert verdicts(10) == [UNTOLD, HOLDS, FAILS, FAILS, HOLDS]
    assert verdicts(10, 11, 9)[3:] == [HOLDS, UNTOLD]
    assert verdicts(10, 20, 10)[3:] == [UNTOLD, UNTOLD]


def test_table_4_is_judged_only_on_the_papers_data_at_its_scale(monkeypatch):
    assert verdicts(2, scale="paper")[0] == UNTOLD
    monkeypatch.setattr(claims, "is_the_papers", lambda pictures: True)
    assert verdicts(2)[0] == UNTOLD
    assert [verdicts(wrong, scale="paper")[0] for wrong in (2, 4, 8)] == [HOLDS, UNTOLD, FAILS]
