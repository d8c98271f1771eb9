"""A model's outputs and scores for many labelled pictures that are on this machine."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedfire.data.decoding import open_picture, unreadable
from fedfire.data.pictures import Picture, Skipped
from fedfire.evaluation.counts import GRID, ScoreCounts
from fedfire.evaluation.metrics import Scores, score
from fedfire.model.model_file import Card
from fedfire.model.prediction import Floats, Prediction, strongest
from fedfire.model.predictor import Predictor
from fedfire.parallel import parallel_map
from fedfire.progress import track


class Scoring:
    """It scores one picture at a time, with its tiles. A recipe may have a faster subclass."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        """Do what can be done ahead, and return the pictures that cannot be read."""
        return unreadable(pictures)

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        """Those of each picture's strongest region."""
        each = track(parallel_map(self._infer, pictures), "Scoring", len(pictures))
        logits = [strongest(predictions).logits for predictions in each]
        return np.array(logits).reshape(len(pictures), len(self.predictor.card.classes))

    def mosaic_scores(self, pictures: Sequence[Picture]) -> Floats:
        """The best tile's own score in each mosaic of the neutral validation pictures. Without
        these, a run sets no threshold for tiles."""
        return np.empty(0)

    def _infer(self, picture: Picture) -> list[Prediction]:
        return self.predictor.infer_all(open_picture(picture))


def scores_by_site(scoring: Scoring, card: Card, sites: Mapping[str, Sequence[Picture]]) -> Scores:
    edges = np.union1d(GRID, [card.threshold])
    whole = ScoreCounts.of([], scoring.logits([]), card.classes, edges)
    each = {}
    for name, held in sites.items():
        counts = ScoreCounts.of(held, scoring.logits(held), card.classes, edges)
        each[name] = score(counts, card.threshold)
        whole += counts
    return score(whole, card.threshold).model_copy(
        update={"sites": each, "tile_threshold": card.tile_threshold}
    )
