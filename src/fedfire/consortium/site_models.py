"""A site's models: the one in use, the one before it, and a candidate that may be held."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedfire.consortium.settings import SiteSettings
from fedfire.data.pictures import Picture
from fedfire.detector.gate import HeldModel, try_model
from fedfire.detector.label_check import starter_at_hand
from fedfire.detector.opener import open_model
from fedfire.errors import ModelError, UsageError
from fedfire.evaluation.comparison import NONE, ModelComparison, Tolerance
from fedfire.model import model_file
from fedfire.model.model_file import Model, model_id
from fedfire.model.predictor import Predictor
from fedfire.progress import log
from fedfire.storage.atomic import write_atomically
from fedfire.storage.records import load_record, store_record

_FIRST_MODEL = Tolerance(0.5, 2)
"""For a first model that does without the starter. It need not match the starter, only work."""


@dataclass(frozen=True)
class Settlement:
    file: Path
    """Where the new model now is."""
    before: Predictor | None = None
    comparison: ModelComparison | None = None
    objections: tuple[str, ...] = ()


class SiteModels:
    def __init__(self, folder: Path) -> None:
        self.in_use = folder / model_file.FILE_NAME
        self.previous = folder / "previous.safetensors"
        self.candidate = folder / "candidate.safetensors"
        self._held_file = folder / "held.json"

    def held(self) -> HeldModel | None:
        if not (self.candidate.exists() and self._held_file.exists()):
            return None
        held = load_record(HeldModel, self._held_file, "Delete it.")
        return held if held.model == model_id(self.candidate) else None

    def open_in_use(self, settings: SiteSettings) -> Predictor | None:
        """A damaged model must not stand in the way of its successor."""
        with suppress(ModelError):
            return open_model(self.in_use, settings.backbone, "cpu")
        return None

    def settle(self, settings: SiteSettings, pictures: Sequence[Picture]) -> Settlement:
        """Put the candidate to use if it passes the gate, and otherwise hold it."""
        name = model_id(self.candidate)
        if held := self.held():
            return Settlement(self.candidate, objections=held.objections)
        if any(f.exists() and model_id(f) == name for f in (self.in_use, self.previous)):
            return Settlement(self.accept())  # Going back is always allowed.
        new, old = open_model(self.candidate, settings.backbone, "cpu"), self.open_in_use(settings)
        leeway = NONE if old or new.card.training.get("starter") else _FIRST_MODEL
        if not (old := old or starter_at_hand(settings.backbone)):
            return Settlement(self.accept())
        log.info("Comparing the new model with the one that this site has.")
        result = try_model(old, new, pictures, leeway)
        if result.objections:
            self._hold(result.objections)
        file = self.candidate if result.objections else self.accept()
        return Settlement(file, old, result.comparisons[0], result.objections)

    def accept(self) -> Path:
        if not self.candidate.exists():
            raise UsageError(
                f"{self.in_use.parent} holds no model back, so there is none to accept."
            )
        card = Model.load(self.candidate).card
        if _is_sound(self.in_use) and model_id(self.in_use) != model_id(self.candidate):
            write_atomically(self.previous, self.in_use.read_bytes())
        self.candidate.replace(self.in_use)
        self._held_file.unlink(missing_ok=True)
        card.log_warnings()
        return self.in_use

    def roll_back(self) -> None:
        """The model that is given up is held, so that it cannot come back unseen."""
        if not _is_sound(self.previous):
            raise UsageError(f"There is no sound {self.previous} to go back to.")
        if _is_sound(self.in_use):
            write_atomically(self.candidate, self.in_use.read_bytes())
            self._hold(("A person at this site went back from it to the model before.",))
        self.previous.replace(self.in_use)

    def _hold(self, objections: tuple[str, ...]) -> None:
        held = HeldModel(model=model_id(self.candidate), objections=objections)
        store_record(self._held_file, held)


def _is_sound(file: Path) -> bool:
    """A damaged model must not take the place of a sound previous one."""
    try:
        Model.load(file)
    except ModelError:
        return False
    return True
