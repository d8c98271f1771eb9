"""`fedfire.evaluate`: reading DATA, opening a model, and reporting its metrics."""

from pathlib import Path

from fedfire.data.labels import SPLITS, split_named
from fedfire.data.loading import Data, PathArgument, as_paths, load_and_warn, without_skipped
from fedfire.data.pictures import by_site
from fedfire.detector.opener import open_model, scoring_for
from fedfire.errors import DataError, UsageError
from fedfire.evaluation.metrics import Scores
from fedfire.evaluation.scoring import scores_by_site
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
    predictor = open_model(
        None if model is None else Path(model), Path(backbone) if backbone else None
    )
    card, scoring = predictor.card, scoring_for(predictor)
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
    card.log_warnings()
    return scores_by_site(scoring, card, by_site(pictures))
