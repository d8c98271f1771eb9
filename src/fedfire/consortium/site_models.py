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
from fedfire.errors import ModelError, RunError, UsageError
from fedfire.evaluation.comparison import ModelComparison
from fedfire.model import model_file, starter
from fedfire.model.backbones.registry import BACKBONES
from fedfire.model.model_file import Card, Model, model_id
from fedfire.model.predictor import Predictor
from fedfire.progress import log
from fedfire.recipes.registry import RECIPES, recipe_entry
from fedfire.runs.report.notice import add_notice
from fedfire.storage.atomic import write_atomically
from fedfire.storage.records import load_record, store_record


@dataclass(frozen=True)
class CandidateOutcome:
    """What became of a new model at a site."""

    file: Path
    """Where the new model now is."""
    before: Predictor | None = None
    """The model that the site had, or else the starter."""
    comparison: ModelComparison | None = None
    objections: tuple[str, ...] = ()
    is_news: bool = True
    """False for a model that the site had been sent already."""


class SiteModels:
    def __init__(self, folder: Path) -> None:
        self.in_use = folder / model_file.FILE_NAME
        self.previous = folder / "previous.safetensors"
        self.candidate = folder / "candidate.safetensors"
        self.report = folder / "report.html"
        self._held_file = folder / "held.json"

    def held(self) -> HeldModel | None:
        if not (self.candidate.exists() and self._held_file.exists()):
            return None
        held = load_record(HeldModel, self._held_file, "Delete it.")
        return held if held.model == model_id(self.candidate) else None

    def open_in_use(self, settings: SiteSettings) -> Predictor | None:
        """A damaged model must not stand in the way of its successor."""
        with suppress(ModelError):
            if not (unlisted := _unlisted_plugin(Model.load(self.in_use).card, settings)):
                return open_model(self.in_use, settings.backbone, "cpu")
            log.warning(
                "%s is not opened, so it checks no labels and no new model. %s",
                self.in_use,
                unlisted,
            )
        return None

    def adopt_or_hold(
        self, settings: SiteSettings, pictures: Sequence[Picture]
    ) -> CandidateOutcome:
        """Put the candidate to use if it passes the gate, and otherwise hold it."""
        if held := self.held():
            return CandidateOutcome(self.candidate, objections=held.objections, is_news=False)
        if _are_same(self.candidate, self.in_use):
            return CandidateOutcome(self._promote(), is_news=False)
        if _are_same(self.candidate, self.previous):  # Going back is always allowed.
            log.info(
                "The coordinator has sent the model before this site's, so the site goes back."
            )
            self._promote()
            self._note_change("the coordinator sent the model before this one")
            return CandidateOutcome(self.in_use, is_news=False)
        try:
            if unlisted := _unlisted_plugin(Model.load(self.candidate).card, settings):
                raise ModelError(unlisted)
            new = open_model(self.candidate, settings.backbone, "cpu")
        except ModelError as error:
            self.candidate.unlink()
            raise RunError(f"The run's model is refused, and is not kept. {error}") from error
        old = self.open_in_use(settings)
        must_pass = bool(old or new.card.training.get("starter"))
        if not (old := old or starter_at_hand(settings.backbone)):
            log.warning("This site has no other model, so it takes this one untested.")
            return CandidateOutcome(self._promote())
        log.info("Comparing the new model with the one that this site has.")
        try:
            result = try_model(old, new, pictures)
        except ModelError as error:  # Either model may be at fault, so a person decides.
            self._hold(objections := (f"It could not be compared with the model before. {error}",))
            return CandidateOutcome(self.candidate, objections=objections)
        if result.objections and not must_pass:
            log.warning(
                "This site has no model, so it takes this one, though the starter is better. %s",
                " ".join(result.objections),
            )
            return CandidateOutcome(self._promote(), old, result.comparisons[0])
        if result.objections:
            self._hold(result.objections)
        file = self.candidate if result.objections else self._promote()
        return CandidateOutcome(file, old, result.comparisons[0], result.objections)

    def accept(self) -> Path:
        if not self.held():
            raise UsageError(
                f"{self.in_use.parent} holds no model back, so there is none to accept."
            )
        self._promote()
        self._note_change("a person accepted the held model")
        return self.in_use

    def roll_back(self) -> str:
        """Returns what it went back to. The model that is given up is held, so that it cannot come
        back unseen."""
        has_previous, first = _is_sound(self.previous), starter.FOLDER / model_file.FILE_NAME
        if not has_previous and (not self.in_use.exists() or _are_same(self.in_use, first)):
            raise UsageError(f"There is no sound {self.previous} to go back to.")
        if _is_sound(self.in_use):
            write_atomically(self.candidate, self.in_use.read_bytes())
            self._hold(("A person at this site went back from it to the model before.",))
        if has_previous:
            self.previous.replace(self.in_use)
        else:
            write_atomically(self.in_use, first.read_bytes())
        self._note_change("a person went back from this model")
        return "the model before" if has_previous else "the starter"

    def _promote(self) -> Path:
        """A model that is given up for the one before it is not one to go back to."""
        card = Model.load(self.candidate).card
        if _are_same(self.candidate, self.previous):
            self.previous.unlink()
        elif _is_sound(self.in_use) and not _are_same(self.in_use, self.candidate):
            write_atomically(self.previous, self.in_use.read_bytes())
        self.candidate.replace(self.in_use)
        self._held_file.unlink(missing_ok=True)
        card.log_warnings()
        return self.in_use

    def _note_change(self, why: str) -> None:
        add_notice(self.report, f"{why}. The site now uses the model {model_id(self.in_use)[:8]}.")

    def _hold(self, objections: tuple[str, ...]) -> None:
        held = HeldModel(model=model_id(self.candidate), objections=objections)
        store_record(self._held_file, held)


def _unlisted_plugin(card: Card, settings: SiteSettings) -> str | None:
    """fedfire's own need no listing: a site that changes its recipe must still have its gate."""
    if card.recipe not in {*RECIPES, *settings.recipes}:
        return f"It needs the plug-in {card.recipe!r}. If you trust that, list it under recipes."
    name, has_features = card.backbone.name, "features" in recipe_entry(card.recipe).own_settings
    if has_features and name not in {*BACKBONES, *settings.features}:
        return f"It needs the plug-in {name!r}. If you trust that, list it under features."
    return None


def _are_same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and model_id(one) == model_id(other)


def _is_sound(file: Path) -> bool:
    """A damaged model must not take the place of a sound previous one."""
    try:
        Model.load(file)
    except ModelError:
        return False
    return True
