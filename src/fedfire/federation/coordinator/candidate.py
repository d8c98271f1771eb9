"""From an evaluation's sum to the new model's threshold, and its standing against the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fedfire.evaluation.comparison import HELD_OUT, ModelComparison
from fedfire.evaluation.metrics import roc, score
from fedfire.evaluation.round import EvaluationRound
from fedfire.federation.checkpoint import EvaluationResult, RoundRecord
from fedfire.model.model_file import Model
from fedfire.progress import log, some
from fedfire.recipes.interface import Aggregate, Recipe

_KEPT = (
    "The model keeps the threshold of the model that it adds to, since at the threshold that the"
    " validation pictures gave it would be worse than the best so far."
)


@dataclass(frozen=True)
class ReferenceModel:
    """The best model so far, which a new one is measured against."""

    model: Model
    note: Callable[[ModelComparison], None]
    """It is called before the evaluation is saved."""

    def to_score(self, recipe: Recipe, old_sites: Sequence[str]) -> Model | None:
        """The model, if this run's sites can score it beside the new one."""
        if old_sites:
            log.warning(
                "To compare the new model with the best so far on the sites' pictures, these sites"
                " must upgrade fedfire: %s.",
                some(old_sites),
            )
        is_alike = self.model.card.has_design_of(recipe.card)
        return self.model if is_alike and not (old_sites or recipe.plan.epsilon) else None


def evaluation_result(
    evaluation: EvaluationRound,
    total: Aggregate | None,
    record: RoundRecord,
    target_fpr: float,
    reference: ReferenceModel | None,
) -> EvaluationResult:
    """With no sum, the model has no scores, and keeps the standing threshold."""
    nothing = {slot.name: np.zeros(slot.shape, np.int64) for slot in evaluation.slots()}
    counts = total.arrays if total else nothing
    validation, test = (evaluation.counts(counts, split) for split in ("val", "test"))
    threshold, note = evaluation.threshold(validation, target_fpr)
    if reference and total and (found := evaluation.comparison(counts, threshold)):
        if found.objections(HELD_OUT) and (standing := evaluation.standing_threshold):
            other = evaluation.comparison(counts, standing)
            if other and not other.objections(HELD_OUT):
                threshold, note, found = standing, _KEPT, other
        reference.note(found)
    return EvaluationResult(
        round=record,
        threshold=threshold,
        threshold_note=note,
        validation=score(validation, threshold),
        test=score(test, threshold),
        roc=[] if evaluation.noisy else roc(test),
    )
