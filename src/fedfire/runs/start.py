"""From settings and pictures to a plan, and from a plan to a recipe that can run here."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fedfire.data.labels import CLASSES, Label
from fedfire.data.pictures import Picture, in_split
from fedfire.errors import DataError, ModelError
from fedfire.model.backbones.dinov2 import DINOV2_SMALL, Dinov2
from fedfire.model.backbones.weights import find_weights
from fedfire.model.model_file import BackboneId
from fedfire.recipes.interface import Recipe
from fedfire.recipes.plan import PICTURE_BITS, FedavgPlan, Plan, SolvePlan
from fedfire.recipes.solve.features import Features
from fedfire.recipes.solve.recipe import Solve
from fedfire.runs.settings import Settings


def classes_in(pictures: Sequence[Picture], inherited: Sequence[Label]) -> tuple[Label, ...]:
    """Those that the model will know. Training needs neutral and at least one other."""
    trained = {picture.label for picture in in_split(pictures, "train")}.union(inherited)
    for needed in (["neutral"], ["fire", "smoke"]):
        if not trained.intersection(needed):
            held_out = any(picture.label in needed for picture in pictures)
            why = ": all that there are fell to validation and test" if held_out else ""
            raise DataError(
                f"There are no {' or '.join(needed)} pictures to train on{why}. Add some, or add"
                " --base starter: a detector needs neutral pictures, and fire or smoke."
            )
    return tuple(label for label in CLASSES if label in trained)


def new_recipe(
    settings: Settings, sites: Mapping[str, Sequence[Picture]], classes: tuple[Label, ...]
) -> Recipe:
    largest = max(len(held) for held in sites.values())
    if largest > 2**PICTURE_BITS:
        raise DataError(
            f"A site may hold {2**PICTURE_BITS:,} pictures, and one has {largest:,}. Split it."
        )
    return recipe_of(settings, classes, max(len(in_split(p, "train")) for p in sites.values()))


def recipe_of(settings: Settings, classes: tuple[Label, ...], max_trained: int) -> Recipe:
    """No site may train on more than `max_trained` pictures."""
    if settings.recipe == "solve":
        dinov2 = Dinov2(settings.backbone)
        plan = SolvePlan(
            classes=classes,
            backbone=BackboneId(name=DINOV2_SMALL.repository, sha256=dinov2.weights.sha256),
            feature_id=dinov2.feature_id,
            epsilon=settings.epsilon,
        )
        return Solve(plan, Features(dinov2))

    from fedfire.recipes.fedavg import timm_network
    from fedfire.recipes.fedavg.recipe import Fedavg

    timm_network.describe(settings.network)
    weights = (
        find_weights(timm_network.published(settings.network), settings.backbone)
        if settings.pretrained
        else None
    )
    same = {
        "rounds",
        "local_epochs",
        "batch_size",
        "optimiser",
        "lr",
        "schedule",
        "augment",
        "freeze_backbone",
        "seed",
    }
    averaging = FedavgPlan(
        **settings.model_dump(include=same),
        classes=classes,
        backbone=BackboneId(name=settings.network, sha256=weights.sha256 if weights else None),
        size_px=settings.size,
        final_lr=settings.final_lr or settings.lr / (1 if settings.schedule == "constant" else 10),
        decay_rounds=settings.decay_rounds or settings.rounds,
        picture_bits=(max_trained - 1).bit_length(),
    )
    return Fedavg(
        averaging, weights.path if weights else None, settings.device, settings.threads or 1
    )


def check_backbone(plan: Plan, earlier: Plan, run: Path | str) -> None:
    """Sums and weights made with one backbone mean nothing under another."""
    if (plan.backbone, plan.feature_id) != (earlier.backbone, earlier.feature_id):
        raise ModelError(
            f"{run} was trained on another backbone. Pass --backbone DIR with the weights whose"
            f" SHA-256 is {earlier.backbone.sha256}."
        )
