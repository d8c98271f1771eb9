"""Catching swapped or shuffled labels before training, with a model that is already at hand."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedfire.data.decoding import open_picture
from fedfire.data.labels import CLASSES, Label
from fedfire.data.layouts.manifest import is_mark
from fedfire.data.pictures import Picture, by_site
from fedfire.detector.opener import open_model
from fedfire.errors import ModelError, PictureError
from fedfire.model.backbones.dinov2 import DINOV2_SMALL
from fedfire.model.backbones.weights import in_cache
from fedfire.model.prediction import alarm_logits
from fedfire.model.predictor import Predictor
from fedfire.parallel import parallel_map
from fedfire.progress import count, log, some

_FIRST_SCENES, _MOST_SCENES, _FEWEST_SCENES = 8, 32, 4
"""Of a class at a site. If the first all agree with their label, the rest are not scored."""
_SURE_LOGITS = 1.0
"""A model disagrees with a label only if it leans at least this far the other way."""
_DOUBTFUL_SHARE = {True: 1 / 3, False: 1 / 2}
"""By whether the class is neutral. Faint fires that a model misses are common, and are wanted."""


@dataclass(frozen=True)
class LabelDoubt:
    site: str
    label: Label
    pictures: Sequence[Picture]
    """The most doubtful first."""
    sentence: str


def starter_at_hand(backbone: Path | None) -> Predictor | None:
    """None if its backbone would have to be downloaded, or if this is another backbone."""
    if backbone or in_cache(DINOV2_SMALL):
        with suppress(ModelError):
            return open_model(None, backbone)
    return None


def doubtful_labels(predictor: Predictor, pictures: Sequence[Picture]) -> list[LabelDoubt]:
    """Marks are left out, since they are by their nature what a model got wrong."""
    doubts = []
    for site, held in by_site(p for p in pictures if not is_mark(p)).items():
        for label in CLASSES:
            scenes = list({p.group: p for p in held if p.label == label}.values())[:_MOST_SCENES]
            if len(scenes) < _FEWEST_SCENES:
                continue
            if not (wrong := _disagreeing(predictor, scenes[:_FIRST_SCENES])):
                continue
            wrong += _disagreeing(predictor, scenes[_FIRST_SCENES:])
            if len(wrong) >= max(3, _DOUBTFUL_SHARE[label == "neutral"] * len(scenes)):
                shown = [picture for _, picture in sorted(wrong, key=lambda pair: -pair[0])]
                what = "fire or smoke" if label == "neutral" else "no fire or smoke"
                sentence = (
                    f"At {site}, {len(wrong)} of {count(len(scenes), 'checked picture')} that are"
                    f" labelled {label} seem to show {what}: {paths_of(shown)}."
                )
                doubts.append(LabelDoubt(site, label, shown, sentence))
    return doubts


def label_notes(pictures: Sequence[Picture], backbone: Path | None) -> list[str]:
    """What the starter makes of the labels, in whole sentences."""
    if not (starter := starter_at_hand(backbone)):
        log.info(
            "The labels were not checked, since the starter's backbone is not on this machine. Any"
            " fedfire detect fetches it."
        )
        return []
    doubts = doubtful_labels(starter, pictures)
    return [doubt.sentence for doubt in doubts] + ["The labels look swapped."] * look_swapped(
        doubts
    )


def look_swapped(doubts: Sequence[LabelDoubt]) -> bool:
    """Whether a site's labels are doubted in both directions."""
    neutral = {doubt.site for doubt in doubts if doubt.label == "neutral"}
    return any(doubt.site in neutral for doubt in doubts if doubt.label != "neutral")


def paths_of(pictures: Sequence[Picture]) -> str:
    return some(dict.fromkeys(str(picture.path) for picture in pictures), 3)


def _disagreeing(predictor: Predictor, pictures: Sequence[Picture]) -> list[tuple[float, Picture]]:
    def against(picture: Picture) -> float:
        with suppress(PictureError):
            lead = float(alarm_logits(predictor.infer(open_picture(picture)).logits))
            return lead if picture.label == "neutral" else -lead
        return 0

    leans = zip(parallel_map(against, pictures), pictures, strict=True)
    return [(lean, picture) for lean, picture in leans if lean >= _SURE_LOGITS]
