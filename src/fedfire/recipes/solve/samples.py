"""The few tokens that are kept of a training picture, and the rows of X and Y that they give."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.labels import CLASSES, NEUTRAL, Label
from fedfire.data.pictures import Picture
from fedfire.model.backbones.interface import LAYERS, Backbone, unit
from fedfire.model.prediction import Floats, Tokens
from fedfire.recipes.solve.rows import CONSTANT, patch_rows, picture_rows
from fedfire.recipes.solve.sums import ROW_SCALE
from fedfire.recipes.solve.views import VIEWS, views_of

_PER_VIEW = 10
MAX_ROWS = VIEWS * _PER_VIEW
"""Of one picture, for one head."""
_VIEW_SCALE = ROW_SCALE / math.sqrt(VIEWS)
_PATCH_SCALE = ROW_SCALE / math.sqrt(MAX_ROWS)
COUNT_UNIT = VIEWS * round(CONSTANT * _VIEW_SCALE) * round(_VIEW_SCALE)
"""What a picture adds to the last line of the picture head's X'Y."""

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class TokenSample:
    views: Tokens
    """Each view's class token."""
    patches: Tokens
    labels: NDArray[np.int8]
    """Each patch's place in `CLASSES`."""

    def to_bytes(self) -> bytes:
        return self.views.tobytes() + self.patches.tobytes() + self.labels.tobytes()

    @classmethod
    def from_bytes(cls, content: bytes, width: int) -> Self:
        size = LAYERS * width
        patches = (len(content) - VIEWS * size) // (size + 1)
        tokens, labels = np.split(np.frombuffer(content, np.int8), [len(content) - patches])
        views, rest = np.split(tokens.reshape(-1, LAYERS, width), [VIEWS])
        # The privacy bound rests on this limit, so it is held even against a forged cache.
        return cls(views, rest[:MAX_ROWS], labels[:MAX_ROWS])

    def rows(self, label: Label) -> dict[str, Floats]:
        """[X Y] for each head, in whole numbers, scaled so that the picture weighs at most 1."""
        one_hot = np.eye(len(CLASSES))
        picture = np.hstack([picture_rows(self.views), one_hot[[CLASSES.index(label)] * VIEWS]])
        patch = np.hstack([patch_rows(self.patches), one_hot[self.labels, :NEUTRAL]])
        return {"picture": np.rint(picture * _VIEW_SCALE), "patch": np.rint(patch * _PATCH_SCALE)}


def take_sample(
    picture: Picture, image: Image.Image, backbone: Backbone, one_view: bool = False
) -> TokenSample:
    """With `one_view`, the hash picks a view whose rows stand in for all. Each is as likely, so the
    sums are on average those of all the views, and the two may be added under one feature id."""
    rng = np.random.default_rng(list(picture.digest))
    numbers = [int.from_bytes(picture.digest) % VIEWS] if one_view else range(VIEWS)
    views, patches, labels = [], [np.empty((0, LAYERS, backbone.width), np.int8)], []
    for view in views_of(picture, image, backbone.preprocessing.size_px, numbers):
        tokens = backbone.tokens(view.image)
        views.append(tokens[0])
        fire, smoke, own = view.cover(backbone.side).T
        mistaken = 0 * own
        if picture.label == "neutral":
            # Chance alone would seldom pick the few patches that looked like fire.
            mistaken, fire = fire, 0 * fire
        elif not picture.boxes:
            if not view.shrunken:
                continue
            # All that is known is that the event lies in the copy, which so serves as its box.
            fire, smoke = own * (picture.label == "fire"), own * (picture.label == "smoke")
        cover = np.maximum(fire, smoke)
        inside = _inside(cover, _likeness(picture, tokens, cover, own), backbone.side, rng)
        outside = _outside(cover, own, mistaken, rng)[: _PER_VIEW - len(inside)]
        patches.append(tokens[1:][np.append(inside, outside)])
        # Flames often lie within a smoke box, so fire has the first claim.
        labels += [int(fire[at] < smoke[at] / 2) for at in inside] + [NEUTRAL] * len(outside)
    times = VIEWS // len(views)
    return TokenSample(
        np.array(views * times), np.vstack(patches * times), np.array(labels * times, np.int8)
    )


def _inside(cover: Floats, likeness: Floats, side: int, rng: np.random.Generator) -> Indices:
    """Much of a box is not fire, so its middle and the patches typical of it come first."""
    if not cover.any():
        return np.empty(0, np.intp)
    middle = cover.reshape(side, side)
    for _ in range(2):
        middle = sliding_window_view(np.pad(middle, 1), (3, 3)).mean(axis=(2, 3))
    rank = rng.random(len(cover)) + 3 * middle.ravel() + 5 * likeness
    (covered,) = np.nonzero(cover >= 0.6 * cover.max())
    return np.resize(covered[np.argsort(-rank[covered])], _PER_VIEW // 2)


def _outside(cover: Floats, own: Floats, mistaken: Floats, rng: np.random.Generator) -> Indices:
    """In a random order that puts the picture's own patches before most of a backdrop's."""
    rank = rng.random(len(cover)) + (own > 0.5) / 2 + mistaken
    (clear,) = np.nonzero(cover == 0)
    return clear[np.argsort(-rank[clear])]


def _likeness(picture: Picture, tokens: Tokens, cover: Floats, own: Floats) -> Floats:
    """To what sets the boxes apart from the rest of the picture; with no boxes, to its subject."""
    last = unit(tokens[:, -1])
    subject, patches = last[0], last[1:]
    if picture.boxes:
        within, around = (
            np.einsum("p,pi", weights, patches) for weights in (cover, (cover == 0) * own)
        )
        subject = unit(within) - unit(around)
    likeness: Floats = np.einsum("pi,i", patches, subject)
    return likeness
