"""A small run that shows the whole product in a minute or two."""

from dataclasses import dataclass, replace
from itertools import count as counting
from pathlib import Path
from typing import Any

from fedfire.data.dataset import Dataset
from fedfire.data.labels import CLASSES, Split
from fedfire.data.loading import load_and_warn
from fedfire.data.pictures import Picture, in_split
from fedfire.data.scenes import SITES, write_scenes
from fedfire.errors import RunError
from fedfire.model import starter
from fedfire.model.backbones.registry import open_backbone
from fedfire.model.model_file import Model
from fedfire.progress import count, log
from fedfire.runs.execution import TrainResult
from fedfire.runs.folder import RunFolder
from fedfire.runs.settings import resolve
from fedfire.simulation.training import begin

# The default recipe takes three passes of its backbone for each training picture, so it gets fewer.
_MAX_PICTURES: dict[Split, int] = {"train": 150, "val": 15, "test": 135}
_PAPER_PICTURES: dict[Split, int] = {"train": 420, "val": 45, "test": 135}
_SCENES_PER_CLASS, _PAPER_SCENES_PER_CLASS = 15, 45
# With a few dozen pictures a site makes too few steps to learn at the paper's usual rate.
_SMALL_PAPER = {"rounds": 6, "size": 64, "lr": 0.01}


@dataclass(frozen=True)
class Demo:
    result: TrainResult
    example: Path
    """A picture to try the model on."""
    from_starter: bool


def demo(data: Path | None, out: Path | None, **given: Any) -> Demo:
    """`given` may hold `preset`, `class_map` and `backbone`."""
    settings = resolve(given | (_SMALL_PAPER if given.get("preset") else {}))
    if data is None and not settings.preset:
        if (
            open_backbone(settings.backbone).feature_id
            == Model.load(starter.FOLDER).card.feature_id
        ):
            settings = settings.model_copy(update={"base": starter.NAME})
        else:
            log.warning("The starter was made with another backbone, so the demo goes without it.")
    folder = RunFolder(out or _unused_folder(settings.preset or "demo"))
    with folder.locked():
        if folder.setup():
            raise RunError(f"{folder.path} holds a run already. Choose another --out.")
        if data is None:
            data = folder.path / "scenes"
            log.info(
                "No DATA was given, so the demo draws scenes for %s into %s.",
                count(len(SITES), "site"),
                data,
            )
            write_scenes(data, _PAPER_SCENES_PER_CLASS if settings.preset else _SCENES_PER_CLASS)
        dataset = _sample(
            load_and_warn([data], settings.class_map),
            _PAPER_PICTURES if settings.preset else _MAX_PICTURES,
        )
        if len({picture.site for picture in dataset.pictures}) == 1 and not settings.sites:
            log.info("The data has one site, so the demo divides it among %d.", len(SITES))
            settings = settings.model_copy(update={"sites": len(SITES)})
        result = begin(folder, [data], settings, lambda *_: dataset)
    example = min(
        dataset.pictures, key=lambda p: (p.split != "test", CLASSES.index(p.label), p.digest)
    )
    return Demo(result, example.path, settings.base == starter.NAME)


def _unused_folder(name: str) -> Path:
    folders = (Path("runs", name if number == 1 else f"{name}-{number}") for number in counting(1))
    return next(folder for folder in folders if not folder.exists())


def _sample(dataset: Dataset, limits: dict[Split, int]) -> Dataset:
    """Each split's first pictures by hash, taking the classes in turn so that none is lost."""
    kept: list[Picture] = []
    for split, most in limits.items():
        pool = sorted(in_split(dataset.pictures, split), key=lambda picture: picture.digest)
        turns = {label: counting() for label in CLASSES}
        kept += sorted(pool, key=lambda picture: next(turns[picture.label]))[:most]
    if len(kept) < len(dataset.pictures):
        log.info("The demo uses %d of the %s.", len(kept), count(len(dataset.pictures), "picture"))
    return replace(dataset, pictures=kept)
