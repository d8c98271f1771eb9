"""Scoring a model on labelled pictures that are all on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fedfire.data.labels import SPLITS, split_named
from fedfire.data.loading import Data, PathArgument, as_paths, load_and_warn, without_skipped
from fedfire.data.pictures import Picture, by_site
from fedfire.errors import DataError, UsageError
from fedfire.evaluation.counts import GRID, ScoreCounts
from fedfire.evaluation.metrics import Scores, score
from fedfire.evaluation.scoring import Scoring, open_scoring
from fedfire.federation.checkpoint import ValidationPoint
from fedfire.model.model_file import LIKELIEST, Card
from fedfire.progress import log


def evaluate(
    data: Data,
    *,
    model: PathArgument | None = None,
    split: str = "test",
    class_map: str | None = None,
    backbone: PathArgument | None = None,
) -> Scores:
    """Score a model, or else the starter, on one split of `data`, or on `all` of it.

    The result has the fields that `fedfire evaluate --json` prints.
    """
    wanted = SPLITS if split.lower() == "all" else (split_named(split),)
    if None in wanted:
        raise UsageError(f"--split cannot be {split!r}. Choose train, val, test or all.")
    card, scoring = open_scoring(
        None if model is None else Path(model), Path(backbone) if backbone else None
    )
    sources = as_paths(data)
    dataset = load_and_warn(sources, class_map)
    if not dataset.has_own_splits and all(
        (split_named(s.resolve().stem),) == wanted for s in sources
    ):
        wanted = SPLITS  # A folder named "test" is the test split.
    pictures = [picture for picture in dataset.pictures if picture.split in wanted]
    pictures = without_skipped(pictures, scoring.prepare(pictures))
    if not pictures:
        raise DataError(f"There is no readable picture in the {split} split. Try --split all.")
    if not dataset.has_own_splits and wanted != SPLITS:
        log.warning(
            "The data names no splits, so this scores the %d of %d pictures that training would"
            " put in %s. --split all scores every one.",
            len(pictures),
            len(dataset.pictures),
            split,
        )
    for warning in card.warnings():
        log.warning(warning)
    return scores_by_site(scoring, card, by_site(pictures))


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


def curve_point(
    scoring: Scoring, card: Card, pictures: Sequence[Picture]
) -> ValidationPoint | None:
    pictures = [picture for picture in pictures if picture.label in card.classes]
    if not pictures:
        return None
    logits = scoring.logits(pictures)
    truth = [card.classes.index(picture.label) for picture in pictures]
    loss = float(
        np.mean(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(truth)), truth])
    )
    rates = score(ScoreCounts.of(pictures, logits, card.classes, GRID), LIKELIEST).likeliest
    return ValidationPoint(loss=loss, **rates.model_dump()) if np.isfinite(loss) else None
