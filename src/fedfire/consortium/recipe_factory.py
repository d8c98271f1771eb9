"""A site's own pictures and weights, and the recipes that it makes from them."""

from collections.abc import Sequence
from pathlib import Path

from fedfire.consortium.settings import SiteSettings
from fedfire.data.decoding import unreadable
from fedfire.data.labels import CLASSES
from fedfire.data.loading import load_and_warn, without_skipped
from fedfire.data.pictures import Picture, distinct, in_split
from fedfire.federation.site.policy import Policy
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.backbones.weights import WeightsFile, find_weights
from fedfire.parallel import cores
from fedfire.privacy.refusals import OutsidePolicy
from fedfire.progress import count, log
from fedfire.recipes.interface import Recipe
from fedfire.recipes.plan import Plan, SolvePlan
from fedfire.recipes.solve.features import Features
from fedfire.recipes.solve.recipe import Solve
from fedfire.runs.settings import Settings
from fedfire.runs.start import recipe_of


class RecipeFactory:
    """Weights come from the site's own settings. A plan can only name those that are here."""

    def __init__(self, settings: SiteSettings, data: Sequence[Path]) -> None:
        self._settings = settings
        self._data = data
        self._last: Recipe | None = None
        self._solve: Recipe | None = None
        self._networks: dict[str, WeightsFile | None] = {}
        if "solve" in settings.recipes:
            self._solve = recipe_of(Settings(backbone=settings.backbone), CLASSES, 0)
            self._solve.self_check()
        if "fedavg" in settings.recipes:
            self._networks = {name: self._weights_of(name) for name in settings.networks}
        digests = {weights.sha256 for weights in self._networks.values() if weights}
        digests |= {self._solve.plan.backbone.id} if self._solve else set()
        limits = settings.model_dump(include=set(Policy.model_fields))
        self.policy = Policy(backbones=frozenset({*digests, *self._networks}), **limits)

    def gather(self) -> list[Picture]:
        """All that DATA holds now, with the features computed."""
        pictures = load_and_warn(self._data, self._settings.class_map).pictures
        skipped = self._solve.prepare(pictures) if self._solve else unreadable(pictures)
        pictures = sorted(without_skipped(pictures, skipped), key=lambda picture: picture.digest)
        trained = len(distinct(in_split(pictures, "train")))
        log.info(
            "Ready with %s, of which %s are for training.",
            count(len(pictures), "picture"),
            f"{trained:,}",
        )
        return pictures

    def recipe_for(self, plan: Plan) -> Recipe:
        if self._last is None or self._last.plan != plan:
            self._last = self._build(plan)
        return self._last

    def _build(self, plan: Plan) -> Recipe:
        if isinstance(plan, SolvePlan):
            if not self._solve or plan.backbone != self._solve.plan.backbone:
                raise OutsidePolicy("the plan names another backbone than this site has")
            return Solve(plan, Features(Dinov2(self._settings.backbone)))

        from fedfire.recipes.fedavg.recipe import Fedavg

        name, sha256 = plan.backbone.name, plan.backbone.sha256
        if name not in self._networks:
            raise OutsidePolicy("the plan's network is not among this site's networks")
        weights = self._networks[name] if sha256 else None
        if sha256 != (weights.sha256 if weights else None):
            raise OutsidePolicy(f"the plan names other weights of {name} than this site has")
        threads = self._settings.threads or cores()
        return Fedavg(plan, weights.path if weights else None, self._settings.device, threads)

    def _weights_of(self, name: str) -> WeightsFile | None:
        """None leaves the site able to train that network from scratch only."""
        from fedfire.recipes.fedavg import timm_network

        if not timm_network.describe(name).hf_hub_id:
            return None
        return find_weights(
            timm_network.published(name), self._settings.network_weights, "network_weights"
        )
