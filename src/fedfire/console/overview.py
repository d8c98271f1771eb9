"""The present state of every camera, for the pages. Only a fresh status can say all clear."""

from dataclasses import dataclass
from typing import Literal, Self

from fedfire.errors import ModelError
from fedfire.watch.client import (
    CameraStatus,
    Incident,
    WatchClient,
    camera_key,
)

Level = Literal["alarm", "fault", "clear"]

_OLD_FRAME_S = 6
"""The watch waits longer than this before it calls a camera lost."""


@dataclass(frozen=True)
class CameraSummary:
    status: CameraStatus
    alarm: str | None
    fault: str | None
    age_s: float | None
    """Of the frame that is shown."""
    frame_id: int

    @property
    def key(self) -> str:
        return camera_key(self.status.name)

    @property
    def level(self) -> Level:
        return "alarm" if self.alarm else "fault" if self.fault else "clear"


@dataclass(frozen=True)
class Overview:
    is_watched: bool
    views: list[CameraSummary]
    news: list[Incident]
    """Alarms that nobody has acknowledged, whether or not they are over."""
    faults: dict[str, str]
    """Of the watch as a whole."""
    trouble: str | None

    @classmethod
    def at(cls, utc_s: float, watch: WatchClient) -> Self:
        status, news, trouble = None, [], None
        try:
            status = watch.status()
            news = watch.incidents.unacknowledged()
        except (ModelError, OSError) as error:
            trouble = str(error)
        is_watched = bool(status and status.is_current(utc_s))
        views = [
            _summary(each, is_watched, utc_s, watch) for each in (status.cameras if status else ())
        ]
        return cls(is_watched, views, news, status.faults if status and is_watched else {}, trouble)

    @property
    def level(self) -> Level:
        levels = {view.level for view in self.views}
        if self.news or "alarm" in levels:
            return "alarm"
        is_faulty = self.faults or self.trouble or "fault" in levels
        return "fault" if is_faulty or not self.is_watched else "clear"

    @property
    def rings(self) -> bool:
        """An alarm that could not be stored cannot be acknowledged, and rings while it lasts."""
        is_unstored = bool(self.trouble) or "storage" in self.faults
        return bool(self.news) or (is_unstored and any(view.alarm for view in self.views))

    def view(self, key: str) -> CameraSummary | None:
        return next((view for view in self.views if view.key == key), None)


def _summary(
    status: CameraStatus, is_watched: bool, utc_s: float, watch: WatchClient
) -> CameraSummary:
    written_s = watch.frame_utc_s(camera_key(status.name))
    age_s = written_s and utc_s - min(written_s, status.frame_utc_s or written_s)
    frame_id = int(1000 * (written_s or 0))
    if not is_watched:
        return CameraSummary(status, None, "not watched", age_s, frame_id)
    is_late = utc_s - (status.frame_utc_s or 0) > _OLD_FRAME_S
    return CameraSummary(
        status, status.alarm, status.fault or ("no frames" if is_late else None), age_s, frame_id
    )
