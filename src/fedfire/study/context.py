"""What every part of the study works with: the pictures, training, and cached results."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from fedfire.data.clip_manifest import LabelledClip
from fedfire.data.dataset import fingerprint
from fedfire.data.labels import SPLITS
from fedfire.data.pictures import Picture, in_split
from fedfire.detector.opener import open_model, scoring_for
from fedfire.errors import RunError
from fedfire.federation.checkpoint import Checkpoint, RoundRecord
from fedfire.model.backbones.weights import WeightsFile
from fedfire.model.model_file import Model
from fedfire.model.prediction import Floats, alarm_logits
from fedfire.progress import log
from fedfire.recipes.entry import LocalOptions
from fedfire.recipes.interface import Recipe
from fedfire.recipes.registry import RECIPES
from fedfire.runs.folder import RunFolder
from fedfire.runs.settings import Settings
from fedfire.simulation.training import train_on
from fedfire.storage.records import R, Record, load_record, store_record
from fedfire.study.comparison import MethodScores
from fedfire.study.scales import Scale
from fedfire.study.timing import RoundCost, TimedRecipe, costs_in


class Trial(Record):
    """What is kept of one run."""

    rounds: tuple[RoundRecord, ...]
    costs: list[RoundCost]
    margins: list[float] | None = None
    """How far fire or smoke leads neutral in each test picture; None if there is no model."""
    tensors_sha256: str | None = None


@dataclass(frozen=True)
class Study:
    folder: Path
    scale: Scale
    everything: Sequence[Picture]
    clips: Sequence[LabelledClip]
    seeds: range
    device: str
    backbone: Path | None
    network_weights: Path | None

    @cached_property
    def pictures(self) -> list[Picture]:
        return subsample(self.everything, self.scale.most)

    @cached_property
    def few(self) -> list[Picture]:
        """The training and validation pictures of the parts that train many times over."""
        return [p for p in subsample(self.pictures, self.scale.max_for_curves) if p.split != "test"]

    @cached_property
    def test(self) -> list[Picture]:
        return in_split(self.pictures, "test")

    @cached_property
    def clips_id(self) -> list[tuple[object, ...]]:
        """It changes with the clips, and not when they move."""
        files = (Path(clip.path) for clip in self.clips)
        return [
            (f.name, f.stat().st_size, c.label, c.onset_s)
            for f, c in zip(files, self.clips, strict=True)
        ]

    def fedavg(self, **changes: Any) -> dict[str, Any]:
        """The paper's system at this scale."""
        return self.scale.settings | changes

    def solve(self, **changes: Any) -> dict[str, Any]:
        """The product's default, with the paper's keys, which are quicker to make."""
        return {"recipe": "solve", "rsa_bits": 1024, "insecure_paper_parameters": True} | changes

    def weights(self, given: dict[str, Any]) -> WeightsFile | None:
        """The published weights that a run with these settings starts from."""
        settings = Settings(**given)
        local = LocalOptions(self.backbone, self.network_weights, "--network-weights")
        return settings.recipe_entry.starting_weights(dict(settings), local)

    def identity(self, given: dict[str, Any]) -> object:
        """It changes with the settings and with the weights, and not when the weights move."""
        weights = self.weights(given)
        return sorted(given.items()), weights and weights.sha256

    def trials(self, name: str, pictures: Sequence[Picture], given: dict[str, Any]) -> list[Trial]:
        return [self.trial(name, pictures, given | {"seed": seed}) for seed in self.seeds]

    def trial(
        self, name: str, pictures: Sequence[Picture], given: dict[str, Any], scored: bool = True
    ) -> Trial:
        def run(place: Path) -> Trial:
            if not scored:  # It is run for its times, and a resumed round would have only some.
                shutil.rmtree(place)
            folder = RunFolder(place / "run")
            try:
                rounds = self.train(pictures, folder, given)
            except RunError:
                history = folder.checkpoint.exists() and Checkpoint.load(folder.checkpoint).history
                if not (history and history.stalled and given.get("dropout")):
                    raise
                return Trial(rounds=(history.stalled,), costs=[])
            tensors = sorted(Model.load(folder.model).tensors.items())
            return Trial(
                rounds=rounds,
                costs=list(costs_in(place / "costs.json").values()),
                margins=self.margins(folder.model, self.test).tolist() if scored else None,
                tensors_sha256=hashlib.sha256(
                    b"".join(t.tobytes() for _, t in tensors)
                ).hexdigest(),
            )

        seed = f", seed {given['seed']}" if len(self.seeds) > 1 and "seed" in given else ""
        return self.once(
            name + seed, (fingerprint(pictures), self.identity(given), scored), Trial, run
        )

    def train(
        self, pictures: Sequence[Picture], folder: RunFolder, given: dict[str, Any]
    ) -> tuple[RoundRecord, ...]:
        def metered(recipe: Recipe) -> Recipe:
            return cast(
                Recipe, TimedRecipe(recipe, folder.path.with_name("costs.json"), self.device)
            )

        weights = self.weights(given)
        here = {
            "backbone": weights and weights.path.parent,
            "device": self._device_for(given["recipe"]),
        }
        settings = {name: value for name, value in (given | here).items() if value is not None}
        with _only_progress():
            return train_on(pictures, folder, settings, metered).rounds

    def _device_for(self, recipe: str) -> str:
        return self.device if RECIPES[recipe].can_use(self.device) else "cpu"

    def margins(self, model: Path, pictures: Sequence[Picture]) -> Floats:
        device = self._device_for(Model.load(model).card.recipe)
        scoring = scoring_for(open_model(model, self.backbone, device))
        return alarm_logits(scoring.logits(pictures))

    def method_scores(self, trials: Sequence[Trial]) -> MethodScores:
        """At the likeliest class, of those in which a round succeeded."""
        trained = [trial for trial in trials if any(record.ok for record in trial.rounds)]
        return MethodScores(self.test, np.array([trial.margins for trial in trained]))

    def place_for(self, inputs: object) -> Path:
        return self.folder / hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]

    def once(self, name: str, inputs: object, form: type[R], compute: Callable[[Path], R]) -> R:
        """The kept result for these inputs. `compute` gets a folder that outlasts a crash."""
        place = self.place_for(inputs)
        file = place.with_suffix(".json")
        if not file.exists():
            log.info("%s", name)
            place.mkdir(parents=True, exist_ok=True)
            store_record(file, compute(place))
        shutil.rmtree(place, ignore_errors=True)
        return load_record(form, file, "Delete it, and run the study again.")


def subsample(pictures: Sequence[Picture], most: Mapping[str, int]) -> list[Picture]:
    """Evenly through each split in order of class and then of hash, so the classes keep their
    shares and no choice of ours picks the pictures."""
    kept = []
    for split in SPLITS:
        held = sorted(in_split(pictures, split), key=lambda p: (p.label, p.digest, p.site))
        wanted = min(len(held), most.get(split, len(held)))
        kept += [held[at] for at in np.linspace(0, len(held) - 1, wanted).round().astype(int)]
    return kept


@contextmanager
def _only_progress() -> Iterator[None]:
    """A run's cautions, such as of the paper's short keys, would come again with every run."""

    def passes(record: logging.LogRecord) -> bool:
        return log.isEnabledFor(logging.DEBUG)

    log.addFilter(passes)
    try:
        yield
    finally:
        log.removeFilter(passes)
