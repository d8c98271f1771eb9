"""The starter's pictures: the corpus, the labelled camera frames, and what quiet cameras give."""

import csv
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from PIL import Image

from fedfire.data.boxes import Box
from fedfire.data.dataset import load_dataset
from fedfire.data.layouts.manifest import ALWAYS_TRAIN
from fedfire.data.video import upright
from fedfire.model.backbones.interface import unit
from fedfire.model.tiles import tiles_for
from fedfire.parallel import cores
from fedfire.watch.replay import frames_of
from scripts.starter.close_ups import (
    active_crops,
    choose,
    close_ups_of,
    dazzling,
    decoys_of,
    glowing_crop,
    hardest_crops,
    opened,
)

TOWERS = "hpwren-towers"
RESTRICTED_CAMERAS = ("mall_atrium", "pets_campus_path", "town_centre_street")
"""Their makers published them for research, so they are only measured on."""
FOLDS = 4
_STILLS, _CLIP_FRAMES, _ACTIVE_CROPS = 14, 2, 12
"""Of one camera, for training."""
_HARDEST, _HARD_SCORE, _RELIT = 12, 0.12, 8
"""A camera's other stills and tiles that score highest are added, and some of its nights relit."""
_NIGHT = 60
_DAZZLING, _LOOK_ALIKES = 100, 160
_FLAMES_BY_CLIP, _FLAMES_BY_STILLS = 8, 4
SAME_SCENE, PERHAPS_SAME_SCENE = 0.88, 0.78
"""Cosines between class tokens. Nearly every frame of a clip reaches the first, and no other fire
does. The second also takes in captioned or cropped frames, and some pictures of other fires."""


def camera_of(name):
    """Views of one site, and clips of one camera, count as one camera."""
    return re.sub(r"^(brt_platform|pl_street_crossing|sg_traffic|caviar|hall)_.*", r"\1", name)


@cache
def _folds(corpus):
    """Each kind of camera is dealt out in turn, so that every fold has some."""
    clips = {camera_of(clip.stem) for clip in corpus.glob("cameras/quiet/*.mp4")}
    stills = {camera_of(folder.name) for folder in corpus.glob("cameras/stills/*")}
    return {name: at % FOLDS for kind in (clips, stills) for at, name in enumerate(sorted(kind))}


def fold_of(corpus, name):
    """Of the camera that is named anywhere in a file's name, or None if there is none."""
    return next((fold for camera, fold in _folds(corpus).items() if camera in name), None)


def fold_of_clip(corpus, clip):
    """A clip of none of the quiet cameras gets its fold from its name."""
    fold = fold_of(corpus, clip.name)
    return sum(camera_of(clip.stem).encode()) % FOLDS if fold is None else fold


def labelled_pictures(corpus):
    manifests = (corpus / "images.csv", corpus / "cameras/pictures/images.csv")
    return [picture for file in manifests for picture in load_dataset([file]).pictures]


def groups_showing(clips, least_cosine, pictures, features, backbone):
    """The groups of training pictures in which one looks like a frame of any of the clips."""
    frames = []
    for clip in clips:
        every = [frame for _, frame in frames_of(clip)]
        frames += [upright(every[int(at)]) for at in np.linspace(0, len(every) - 1, 4)]
    wanted = unit(np.array([backbone.tokens(frame)[0, -1] for frame in frames]))
    events = [each for each in pictures if each.split == "train" and each.label != "neutral"]
    own = unit(np.array([features.sample(picture).views[0, -1] for picture in events]))
    alike = (own @ wanted.T).max(axis=1) >= least_cosine
    return {picture.group for picture, is_alike in zip(events, alike, strict=True) if is_alike}


def made_pictures(corpus, folder, predictor, labelled):
    """From each quiet camera, and from the labelled pictures. Each lies in a folder that is named
    for its source, and a folder that is there already is not made again.

    `predictor` has seen no quiet camera. Where it finds a frame hottest is marked as a mistake.
    """
    web = [picture for picture in labelled if picture.site == "dfs-web"]
    flames = [each for each in web if any(box.label == "fire" for box in each.boxes)]
    lamps = [each for each in web if each.label == "neutral"]
    sources = sorted([*corpus.glob("cameras/quiet/*.mp4"), *corpus.glob("cameras/stills/*")])
    sources = [each for each in sources if each.stem not in RESTRICTED_CAMERAS]
    makers = {each.stem: _pictures_of(each, predictor, flames, lamps) for each in sources}
    makers["dazzling"] = _dazzling_flames(flames)
    makers["look-alikes"] = _look_alikes(labelled, predictor)
    missing = [name for name in reversed(makers) if not (folder / name / "images.csv").exists()]
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda name: _write(folder / name, makers[name]), missing))
    return load_dataset([folder / name / "images.csv" for name in makers]).pictures


def _write(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    rows = [("path", "split", "label", "x0", "y0", "x1", "y1")]
    for at, (image, box) in enumerate(pictures):
        image.save(folder / f"{at:03}.png")
        place = (box.label, *box.corners) if box else ("neutral", "", "", "", "")
        rows.append((f"{at:03}.png", ALWAYS_TRAIN, *place))
    with (folder / "images.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def _dazzling_flames(flames):
    rng = np.random.default_rng(0)
    small = [each for each in flames if max(box.area for box in each.boxes) < 0.2]
    in_the_dark = [each for each in small if np.median(opened(each.path)) < _NIGHT]
    yield from (dazzling(choose(rng, in_the_dark), rng) for _ in range(_DAZZLING))


def _look_alikes(labelled, predictor):
    """Clouds, lamps and sunsets, seen from close by."""
    scenes = [opened(picture.path) for picture in labelled if picture.label == "neutral"]
    crops = hardest_crops(
        scenes, predictor, 16 * _LOOK_ALIKES, _LOOK_ALIKES, np.random.default_rng(0)
    )
    yield from (_as_mistake(crop, predictor) for crop in crops)


def _pictures_of(source, predictor, flames, lamps):
    rng = np.random.default_rng(list(source.stem.encode()))
    if source.is_dir():
        scenes = [opened(file) for file in _spread(sorted(source.glob("*.jpg")), _STILLS)]
        whole, active, count = scenes, [], _FLAMES_BY_STILLS
    else:
        scenes = list(map(upright, _spread([frame for _, frame in frames_of(source)], 12)))
        whole, count = _spread(scenes, _CLIP_FRAMES), _FLAMES_BY_CLIP
        active = active_crops(source, _ACTIVE_CROPS, rng)
    yield from (_as_mistake(image, predictor) for image in whole)
    yield from close_ups_of(scenes, active, flames, lamps, count, rng)
    if source.is_dir():
        every = [opened(file) for file in sorted(source.glob("*.jpg"))]
        tiles = [tile.of(image) for image in every for tile in tiles_for(image)]
        unused = [image for image in every if not any(image is scene for scene in scenes)]
        hardest = sorted([*tiles, *unused], key=lambda image: -predictor.infer(image).score)
        nights = [image for image in every if np.median(image) < _NIGHT]
        relit = [_under_sodium_light(image, rng) for image in _spread(nights, _RELIT)]
        hard = [image for image in hardest[:_HARDEST] if predictor.infer(image).score > _HARD_SCORE]
        yield from (_as_mistake(image, predictor) for image in (*hard, *relit))
    yield from decoys_of(scenes, count // 2, rng)


def _as_mistake(image, predictor):
    boxes = predictor.boxes([predictor.infer(image)])
    return image, Box("neutral", *boxes[0].corners) if boxes else None


def _under_sodium_light(image, rng):
    """A part of a night view, as a camera shows it that is dazzled by orange street lamps."""
    part = glowing_crop(image, rng.uniform(0.5, 1) * min(image.size), rng)
    grey = np.asarray(part.convert("L"), float)[..., None]
    tint = (1, rng.uniform(0.4, 0.65), rng.uniform(0.1, 0.3))
    gain = rng.uniform(280, 600) / max(np.quantile(grey, 0.97), 30)
    return Image.fromarray(np.uint8((gain * grey * tint).clip(0, 255)))


def _spread(items, most):
    places = set(np.linspace(0, len(items) - 1, most).astype(int))
    return [item for at, item in enumerate(items) if at in places]
