"""Telling segmentation masks, which are labels, from the pictures that they cover."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from fedfire.data.decoding import decode, read_bytes
from fedfire.data.labels import bare, fold
from fedfire.errors import PictureError

_WORDS = "masks?|gt|ground_?truths?|labels?|annotations?|seg|segmentation(class|object)?(png)?"
_FOLDER = re.compile(f"{_WORDS}|.*masks")
_AFFIX = re.compile(f"^({_WORDS})[-_ .]|[-_ .]({_WORDS})$")
_SAMPLES, _SIDE_PX, _COLOURS, _SHARE = 3, 64, 8, 0.9


def masks_among(pictures: Sequence[Path], root: Path) -> set[Path]:
    """Pictures that are named or filed as the mask of another, and have a mask's few colours."""
    depth = len(root.parts)
    folders = {
        folder: any(_FOLDER.fullmatch(bare(part)) for part in folder[depth:])
        for folder in {picture.parts[:-1] for picture in pictures}
    }
    suspects: dict[Path, list[Path]] = defaultdict(list)
    stems = set()
    for picture in pictures:
        if _AFFIX.search(stem := fold(picture.stem)) or folders[picture.parts[:-1]]:
            suspects[picture.parent].append(picture)
        else:
            stems.add(stem)
    masks = set()
    for group in suspects.values():
        paired = [picture for picture in group if _AFFIX.sub("", fold(picture.stem)) in stems]
        if paired and all(map(_has_few_colours, paired[:_SAMPLES])):
            masks.update(group if folders[group[0].parts[:-1]] else paired)
    return masks


def _has_few_colours(picture: Path) -> bool:
    try:
        small = decode(read_bytes(picture)).resize((_SIDE_PX, _SIDE_PX), Image.Resampling.NEAREST)
    except PictureError:
        return False
    pixels = sorted((number for number, _ in small.getcolors(_SIDE_PX**2) or []), reverse=True)
    return sum(pixels[:_COLOURS]) >= _SHARE * _SIDE_PX**2
