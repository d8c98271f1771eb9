"""A camera's sensitivity from its own quiet footage."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fedfire.errors import DataError
from fedfire.progress import log
from fedfire.storage.records import Record, load_record, store_record
from fedfire.watch.config.settings import CameraConfig, Sensitivity
from fedfire.watch.pipeline import alarm_rule
from fedfire.watch.pipeline.alarm_rule import AlarmRule, FrameDetections

FILE_NAME = "calibration.json"
MIN_S = 10
_STEP = 0.25
_HEADROOM = 0.5
_LOWEST = -3
_HIGHEST_AFTER_AN_HOUR = 1
"""Less footage than that can show that a camera is too sensitive, but not the opposite."""
MAX_SENSITIVITY = _HIGHEST_AFTER_AN_HOUR + _HEADROOM


class CameraCalibration(Record):
    model: str
    """Scores differ from model to model."""
    seconds: float
    sensitivity: Sensitivity
    night_sensitivity: Sensitivity | None


class Calibration(Record):
    format: Literal["calibration"] = "calibration"
    version: Literal[1] = 1
    cameras: dict[str, CameraCalibration] = {}  # noqa: RUF012


def calibrate(
    name: str, rule: AlarmRule, quiet: Sequence[FrameDetections], model: str
) -> CameraCalibration:
    """Grey and coloured frames each get their own, if the footage has enough of both."""
    day, night = ([seen for seen in quiet if seen.night == dark] for dark in (False, True))
    if _length_s(quiet) < MIN_S:
        raise DataError(f"{name} gave under {MIN_S} s of footage. Calibrate on more.")
    both = min(_length_s(day), _length_s(night)) >= MIN_S
    return CameraCalibration(
        model=model,
        seconds=round(_length_s(quiet), 1),
        sensitivity=_highest_quiet(name, rule, day if both else quiet),
        night_sensitivity=_highest_quiet(name, rule, night) if both else None,
    )


def _highest_quiet(name: str, rule: AlarmRule, quiet: Sequence[FrameDetections]) -> float:
    sensitivity: float = _HIGHEST_AFTER_AN_HOUR if _length_s(quiet) >= 3600 else 0
    while _alarms(
        replace(rule, sensitivity=sensitivity + _HEADROOM, night_sensitivity=None), quiet
    ):
        sensitivity -= _STEP
        if sensitivity < _LOWEST:
            raise DataError(
                f"{name} would be quiet only at a sensitivity that misses most fires. If the"
                " footage is really quiet, mask what alarms: --annotate shows where."
            )
    return sensitivity


def _alarms(rule: AlarmRule, footage: Sequence[FrameDetections]) -> bool:
    state = alarm_rule.AlarmState()
    for seen in footage:
        state, said = alarm_rule.update(rule, state, seen)
        if said:
            return True
    return False


def _length_s(footage: Sequence[FrameDetections]) -> float:
    return sum(min(b.time_s - a.time_s, 5) for a, b in zip(footage, footage[1:], strict=False))  # noqa: RUF007


def load(state: Path) -> Calibration:
    file = state / FILE_NAME
    if not file.exists():
        return Calibration()
    return load_record(Calibration, file, "Delete it, and calibrate again.")


def save(state: Path, name: str, found: CameraCalibration) -> None:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    whole = Calibration(cameras=load(state).cameras | {name: found})
    store_record(state / FILE_NAME, whole)


def applied(camera: CameraConfig, calibration: Calibration, model: str) -> CameraConfig:
    """A sensitivity that the operator has set stands."""
    found = calibration.cameras.get(camera.name)
    if found is None or camera.sensitivity is not None:
        return camera
    if found.model != model:
        log.warning("%s was calibrated for another model, so that is not used.", camera.name)
        return camera
    log.info("%s has the calibrated sensitivity %g.", camera.name, found.sensitivity)
    night = camera.night_sensitivity
    return camera.model_copy(
        update={
            "sensitivity": found.sensitivity,
            "night_sensitivity": found.night_sensitivity if night is None else night,
        }
    )
