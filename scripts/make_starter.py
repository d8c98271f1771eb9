"""Rebuild the starters: python -m scripts.make_starter CORPUS WORK.

CORPUS is the folder with images.csv and cameras/. WORK gets the pictures that are made from the
quiet cameras, and a model for each fold of cameras that has seen none of them.

Thresholds are set on the corpus's neutral validation pictures together with the webcams' stills,
each of which is scored by a model that has not seen its camera.
"""

import json
import sys
from collections import Counter
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from fedfire.cli.tables import print_scores
from fedfire.cli.terminal import show_messages
from fedfire.data.pictures import by_site, distinct, in_split
from fedfire.evaluation.counts import GRID
from fedfire.evaluation.scoring import scores_by_site
from fedfire.model.model_file import FILE_NAME, Model
from fedfire.model.prediction import alarm_scores, logit, sigmoid
from fedfire.model.starter import FOLDERS
from fedfire.model.tiles import tiles_for
from fedfire.parallel import parallel_map
from fedfire.recipes.entry import LocalOptions
from fedfire.recipes.interface import LocalWork
from fedfire.recipes.registry import recipe_entry
from fedfire.recipes.solve.features import Features
from fedfire.recipes.solve.starter_sums import save_sums
from scripts.starter import pictures as made
from scripts.starter.cached_backbone import CachedBackbone
from scripts.starter.close_ups import opened
from scripts.starter.pictures import FOLDS, RESTRICTED_CAMERAS, TOWERS, fold_of, fold_of_clip

ALLOWED = 0.005
"""The share of the neutral pictures that may alarm. A camera counts once however many of
its stills do, or one hard camera would set the threshold for all."""
TILE_GAP = 1.25
"""A picture has four tiles, so their threshold lies at least this many logits above the whole's."""


class StarterMaker:
    def __init__(self, corpus, work):
        self.corpus, self.backbone = corpus, CachedBackbone()
        self.recipe = recipe_entry("solve").for_preparing(LocalOptions(None))
        self.features = Features(self.backbone)
        self.stills = sorted(corpus.glob("cameras/stills/*/*.jpg"))
        labelled = made.labelled_pictures(corpus)
        self.features.prepare(
            in_split(labelled, "train"), [p for p in labelled if p.split != "train"]
        )
        self.held_out = [p for p in labelled if p.split != "train" and p.site != "camera-frames"]
        self.parts = self._split_by_use(in_split(labelled, "train"))
        first = self.backbone.predictor(self.model(frozenset({"labelled"})))
        extra = made.made_pictures(corpus, work / "pictures", first, self.parts["labelled"])
        self.features.prepare(extra)
        for picture in extra:
            fold = fold_of(corpus, picture.path.parent.name)
            self.parts.setdefault("derived" if fold is None else fold, []).append(picture)

    def _split_by_use(self, training):
        """Frames of the clips that the trials' overlays come from are in no part. What may be a
        frame of a fire clip is in a part that is named by the folds of those clips."""
        with (self.corpus / "cameras/overlays.csv").open() as file:
            overlays = [self.corpus / "cameras" / line.split(",")[0] for line in file][1:]
        clips = [*self.corpus.glob("cameras/fires/*"), *self.corpus.glob("videos/[fs]*/*")]

        def showing(clips, least_cosine):
            return made.groups_showing(clips, least_cosine, training, self.features, self.backbone)

        barred = showing(overlays, made.SAME_SCENE)
        filmed = [
            showing(
                [c for c in clips if fold_of_clip(self.corpus, c) == fold], made.PERHAPS_SAME_SCENE
            )
            for fold in range(FOLDS)
        ]
        parts = {}
        for each in training:
            if each.group not in barred:
                folds = tuple(fold for fold in range(FOLDS) if each.group in filmed[fold])
                part = "towers" if each.site == TOWERS else folds or "labelled"
                parts.setdefault(part, []).append(each)
        return parts

    @cache  # noqa: B019
    def sums(self, part):
        """What a site that held this part would send."""
        sums = self.recipe.contribute(LocalWork(0, str(part), distinct(self.parts[part]), {}))
        return {f"{part}/{name}": array for name, array in sums.items()}

    def state(self, parts):
        return {name: array for part in parts for name, array in self.sums(part).items()}

    @cache  # noqa: B019
    def model(self, parts):
        return self.recipe.model(self.state(parts))

    def still_scores(self, model, fold, without=RESTRICTED_CAMERAS):
        """By camera, of each still of a fold: the whole picture's score and the best tile's own."""
        infer = self.backbone.predictor(model).infer

        def scores(file):
            image = opened(file)
            tiles = [infer(image, tile).score for tile in tiles_for(image)]
            return infer(image).score, max(tiles, default=0)

        own = [file for file in self.stills if fold_of(self.corpus, file.parent.name) == fold]
        own = [file for file in own if file.parent.name not in without]
        by_camera = groupby(own, lambda file: file.parent)
        return [np.array(list(parallel_map(scores, files))) for _, files in by_camera]

    def with_thresholds(self, parts):
        model, scoring = self.model(parts), self.recipe.scoring(self.model(parts))
        neutrals = [p for p in in_split(self.held_out, "val") if p.label == "neutral"]
        neutrals = [p for p in neutrals if p.site != TOWERS or "towers" in parts]
        web = alarm_scores(scoring.logits(neutrals))
        folds = [fold for fold in range(FOLDS) if fold in parts]
        cameras = [each for f in folds for each in self.still_scores(self.model(parts - {f}), f)]
        stills, (whole, tile) = sum(map(len, cameras)), np.array([c.max(axis=0) for c in cameras]).T
        threshold = _lowest_passing(np.append(web, whole), ALLOWED * (len(web) + stills))
        tile_threshold = _lowest_passing(tile, ALLOWED * stills)
        least = float(sigmoid(np.array(logit(threshold) + TILE_GAP)))
        note = f"The threshold is set on {len(web)} neutral pictures and {stills} webcam stills."
        training = {"threshold": note, "non_commercial": "towers" in parts, "close_ups": True}
        found = {"threshold": threshold, "tile_threshold": max(tile_threshold, least)}
        return Model(model.card.model_copy(update={**found, "training": training}), model.tensors)

    def save_starter(self, parts, folder):
        model = self.with_thresholds(parts)
        tests = by_site(in_split(self.held_out, "test"))
        scores = scores_by_site(self.recipe.scoring(model), model.card, tests)
        test = scores.model_dump(mode="json", include={"pictures", "acc", "tpr", "fpr", "auc"})
        card = model.card.model_copy(update={"training": {**model.card.training, "test": test}})
        folder.mkdir(exist_ok=True)
        Model(card, model.tensors).save(folder / FILE_NAME)
        save_sums(self.state(parts), folder)
        print(f"{folder.name}: thresholds {card.threshold:.3f} and {card.tile_threshold:.3f}")
        print_scores(scores, "test picture")

    def save_fold(self, fold, folder):
        """Gives how many of its own cameras' stills alarm."""
        filmed = {part for part in self.parts if isinstance(part, tuple) and fold in part}
        parts = frozenset(self.parts) - {"towers", fold, *filmed}
        (model := self.with_thresholds(parts)).save(folder / f"fold-{fold}.safetensors")
        whole, tile = np.vstack(self.still_scores(self.model(parts), fold, without=())).T
        card = model.card
        print(f"fold {fold}: thresholds {card.threshold:.3f} and {card.tile_threshold:.3f}")
        return int(((whole >= model.card.threshold) | (tile >= model.card.tile_threshold)).sum())


def _lowest_passing(scores, allowed):
    return float(next(edge for edge in GRID if (scores >= edge).sum() <= allowed))


def main(corpus, work):
    show_messages()
    maker = StarterMaker(corpus, work)
    for part, pictures in maker.parts.items():
        print(part, json.dumps(Counter(picture.label for picture in pictures)))
    alarms = [maker.save_fold(fold, work) for fold in range(FOLDS)]
    print(f"Stills that alarm, by fold: {alarms}, or {sum(alarms)} of {len(maker.stills)}.")
    everything = frozenset(maker.parts)
    maker.save_starter(everything - {"towers"}, FOLDERS["starter"])
    maker.save_starter(everything, FOLDERS["starter-towers"])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
