"""Real quiet cameras, into whose view a real fire is pasted on demand."""

import io
from itertools import islice

import numpy as np
from PIL import Image

from fedfire.data.video import upright
from fedfire.watch.replay import frames_of

QUIET = ("caviar_corridor", "pets_campus_path", "sbi_office_hall", "sbi_lawn_walker")
FIRES = ("truck_roadside", "living_room_armchair")
"""The starter sees these in every frame, so a miss is the watch's and not the model's."""
_SIZE, _FIRE_SIZE, _LOOP = (384, 288), (230, 172), 100


class FireFootage:
    """A `picture` for `Cameras`, whose names end in a number."""

    def __init__(self, corpus):
        fires = [_pictures(corpus / f"videos/fire/{name}.mp4", _FIRE_SIZE) for name in FIRES]
        self._loops = []
        for at, name in enumerate(QUIET):
            quiet = _pictures(corpus / f"cameras/quiet/{name}.mp4", _SIZE)
            self._loops.append([_loop(quiet, None), _loop(quiet, fires[at % len(fires)])])

    def __call__(self, name, is_burning, number):
        return self._loops[int(name[-1]) % len(QUIET)][is_burning][number % _LOOP]


def _pictures(clip, size):
    forth = [upright(frame).resize(size) for _, frame in islice(frames_of(clip), 20, 170, 3)]
    return forth + forth[::-1]


def _loop(quiet, fire):
    made = []
    for number in range(_LOOP):
        picture = quiet[number % len(quiet)].copy()
        if fire:
            picture.paste(fire[number % len(fire)], (140, 100))
        noise = np.random.default_rng(number).integers(-3, 4, (*_SIZE[::-1], 1))
        noisy = (np.asarray(picture) + noise).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(file := io.BytesIO(), "JPEG", quality=85)
        made.append(file.getvalue())
    return made
