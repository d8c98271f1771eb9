"""All that another program may ask of a watch. The console reaches one through this file alone.

The two share only the state folder, so this works whether or not the watch is running.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

from fedfire.detector.gate import HeldModel
from fedfire.errors import ModelError, UsageError
from fedfire.model.predictor import Predictor
from fedfire.storage.lock import lock_folder
from fedfire.watch.capture.clip_buffer import AFTER_S
from fedfire.watch.config import drawn_masks
from fedfire.watch.config.masks import MASK_KINDS, MaskKind, Polygon, polygons
from fedfire.watch.config.model_store import (
    LoadedModels,
    ModelStore,
    file_of,
    name_of_file,
    open_checked,
)
from fedfire.watch.events import media
from fedfire.watch.events.event import AlarmDetail, Event, utc_text
from fedfire.watch.events.incidents import (
    MAX_COUNTED,
    Incident,
    IncidentEvent,
    IncidentFilter,
    Incidents,
)
from fedfire.watch.memory.scene import LEARNT_AFTER_S
from fedfire.watch.memory.store import MemoryStore, StoredPlace
from fedfire.watch.pipeline.alarm_rule import FRAMES_OF_FLAME
from fedfire.watch.pipeline.close_ups import CloseUp
from fedfire.watch.status import CameraStatus, StatusFiles, WatchStatus, camera_key

__all__ = [
    "CLIP_DELAY_S",
    "FRAMES_OF_FLAME",
    "LEARNT_AFTER_S",
    "MASK_KINDS",
    "MAX_COUNTED",
    "AlarmDetail",
    "CameraStatus",
    "CloseUp",
    "Event",
    "Incident",
    "IncidentEvent",
    "IncidentFilter",
    "LoadedModels",
    "MaskKind",
    "StoredPlace",
    "WatchClient",
    "camera_key",
    "utc_text",
]

CLIP_DELAY_S = 2 * AFTER_S + 2
"""An event's clip has been written by this long after it."""


class WatchClient:
    def __init__(self, state: Path) -> None:
        self.incidents, self.memory = Incidents(state), MemoryStore(state)
        self.starter = name_of_file(file_of(None))
        """The starter's name among the models."""
        self._state, self._status, self._models = state, StatusFiles(state), ModelStore(state)

    def exclusively(self) -> AbstractContextManager[object]:
        """Keeps a second console out of the state folder."""
        self._status.folder.mkdir(mode=0o700, exist_ok=True)
        return lock_folder(self._status.folder)

    # Cameras.

    def status(self) -> WatchStatus | None:
        """The last that was published, which may be old."""
        return self._status.status()

    def want_frames(self) -> None:
        """For some seconds, the watch publishes a frame each second instead of each minute."""
        self._status.want_frames()

    def frame(self, key: str) -> bytes | None:
        """A camera's latest, as JPEG. It is read whole, since the watch may replace it at once."""
        return self._status.frame_file(key).read_bytes() if self.frame_utc_s(key) else None

    def frame_utc_s(self, key: str) -> float | None:
        """When that frame was published."""
        file = self._status.frame_file(key)
        return file.stat().st_mtime if key.isalnum() and file.exists() else None

    def drawn_masks(self, camera: CameraStatus, kind: MaskKind) -> tuple[Polygon, ...]:
        return drawn_masks.load(self._state).of(camera.name, kind)

    def set_drawn_masks(self, camera: CameraStatus, masks: Sequence[str], kind: MaskKind) -> None:
        """Raises `ValueError` if they cannot be used, alone or with the config file's."""
        drawn = polygons(masks)
        polygons([*camera.in_force(kind).fixed, *drawn])
        drawn_masks.save(self._state, camera.name, drawn, kind)

    def media_file(self, name: str) -> Path | None:
        """An event's picture or clip, unless the quota has taken it."""
        file = self._state / media.FOLDER / PurePosixPath(name).name
        return file if file.is_file() else None

    # Models, each of which is named by its hash.

    def loaded_models(self) -> LoadedModels:
        return self._models.loaded() or LoadedModels(current=self.starter, configured=self.starter)

    def wanted_model(self) -> str:
        """The one that the watch uses, or is about to."""
        return self._models.wanted(self.loaded_models().configured)

    def add_model(self, content: bytes, exported: bool) -> str:
        return self._models.put(content, exported)

    def open_model(self, name: str, backbone: Path | None) -> Predictor:
        """With the checks that the watch would make."""
        file = file_of(None) if name == self.starter else self._models.folder / name
        try:
            return open_checked(file, backbone)
        except ModelError as error:
            raise ModelError(str(error).replace(str(file), "The file")) from error

    def choose_model(self, name: str) -> None:
        self._models.choose(name, self.loaded_models().configured)

    def end_hold(self) -> None:
        self._models.held_file.unlink(missing_ok=True)

    def held_model(self) -> HeldModel | None:
        """A new content of the watch's model file, which the watch found worse."""
        return self._models.held(self.loaded_models().configured)

    def accept_held_model(self) -> str:
        if not (held := self.held_model()):
            raise UsageError(
                f"{self._state} holds no model back. Name a coordinator's or a site's folder, or"
                " the state folder of a watch that has held one."
            )
        self.choose_model(held.model)
        self._models.held_file.unlink()
        return held.model

    def discard_model(self, name: str) -> None:
        """Unless the watch uses it, or could go back to it."""
        loaded = self.loaded_models()
        if name not in (loaded.current, loaded.previous, loaded.configured):
            (self._models.folder / name).unlink(missing_ok=True)
