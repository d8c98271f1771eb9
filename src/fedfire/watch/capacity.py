"""`fedfire watch --benchmark`: how many cameras like these this machine can carry."""

import time
from collections.abc import Sequence
from contextlib import closing

from fedfire.errors import DataError
from fedfire.model.predictor import Predictor
from fedfire.parallel import cores
from fedfire.watch.config.settings import MAX_CAMERAS, CameraConfig
from fedfire.watch.footage import footage_of
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline

SETTLING_S, LEAST_S, MEASURED_S = 3, 3, 30
"""The first seconds load the model and score every tile, and so are not counted."""
_USABLE_SHARE = 0.6
"""Of the cores. Work costs more when all are busy, and a fire needs time to spare."""


def cores_for(camera: CameraConfig, predictor: Predictor) -> float:
    """The CPU seconds that one second of it takes, decoding included. It raises no alarm."""
    pipeline, first_s, start, length_s = None, 0.0, None, 0.0
    with closing(footage_of(camera)) as footage:
        for time_s, frame in footage:
            if pipeline is None:
                pipeline, first_s = CameraPipeline(camera, predictor), time_s
            pipeline.process(frame, time_s - first_s)
            if start is None and time_s - first_s >= SETTLING_S:
                start = (time_s, time.process_time())
            if start and (length_s := time_s - start[0]) >= MEASURED_S:
                break
    if start is None or length_s < LEAST_S:
        raise DataError(
            f"{camera.name} is too short to measure. Give at least {SETTLING_S + LEAST_S} s of it."
        )
    return (time.process_time() - start[1]) / length_s


def cameras_carried(costs: Sequence[float]) -> int:
    """Of a mix like the one whose costs these are."""
    return int(min(_USABLE_SHARE * cores() * len(costs) / max(sum(costs), 1e-9), MAX_CAMERAS))
