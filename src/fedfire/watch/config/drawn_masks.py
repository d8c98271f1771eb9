"""The masks that were drawn in the console. They add to those of the config file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from fedfire.errors import UsageError
from fedfire.storage.atomic import PRIVATE
from fedfire.storage.records import Record, load_record, store_record
from fedfire.watch.config.masks import Polygon, polygons
from fedfire.watch.config.settings import CameraConfig

FILE_NAME = "masks.json"


class DrawnMasks(Record):
    format: Literal["masks"] = "masks"
    version: Literal[1] = 1
    cameras: dict[str, Annotated[tuple[Polygon, ...], BeforeValidator(polygons)]] = {}  # noqa: RUF012


def load(state: Path) -> dict[str, tuple[Polygon, ...]]:
    file = state / FILE_NAME
    if not file.exists():
        return {}
    return load_record(DrawnMasks, file, "Delete it, and draw the masks again.").cameras


def save(state: Path, camera: str, masks: tuple[Polygon, ...]) -> None:
    store_record(state / FILE_NAME, DrawnMasks(cameras=load(state) | {camera: masks}), PRIVATE)


def applied(camera: CameraConfig, drawn: tuple[Polygon, ...]) -> CameraConfig:
    try:
        return camera.model_copy(update={"masks": polygons([*camera.masks, *drawn])})
    except ValueError as error:
        raise UsageError(f"With what was drawn for {camera.name}, {error}. Remove some.") from error
