"""All that another program may ask of a watch. The console reaches one through this file alone.

The two share only the state folder, so this works whether or not the watch is running.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from datetime import date
from pathlib import Path, PurePosixPath

from fedfire.data.boxes import WHOLE
from fedfire.detector.gate import HeldModel
from fedfire.errors import ModelError, UsageError
from fedfire.model.predictor import Predictor
from fedfire.storage.lock import lock_folder
from fedfire.watch.capture.clip_buffer import AFTER_S
from fedfire.watch.config import drawn_masks
from fedfire.watch.config.destination_addresses import destination_place, mail_url
from fedfire.watch.config.masks import MASK_KINDS, CameraMask, MaskKind, Polygon, polygons
from fedfire.watch.config.model_store import (
    LoadedModels,
    ModelStore,
    file_of,
    name_of_file,
    open_checked,
)
from fedfire.watch.config.settings import MAX_SILENCE_S, WatchConfig
from fedfire.watch.config.setup import SetupFile, StoredCamera, StoredDestination
from fedfire.watch.config.silences import MAX_REASON, Silence, SilenceFile, WeeklyHours
from fedfire.watch.discovery.found import FoundCamera
from fedfire.watch.discovery.importing import MAX_IMPORT_BYTES, cameras_in
from fedfire.watch.discovery.makers import MAKERS, cameras_by_maker
from fedfire.watch.discovery.onvif import cameras_at
from fedfire.watch.discovery.typed import typed_sources
from fedfire.watch.discovery.ws_discovery import OnvifDevice, discover
from fedfire.watch.events import media
from fedfire.watch.events.event import (
    SILENCE_LABEL,
    AlarmDetail,
    Event,
    local_text,
    seconds_of,
    utc_text,
)
from fedfire.watch.events.incidents import (
    MAX_COUNTED,
    MISSED,
    Incident,
    IncidentEvent,
    IncidentFilter,
    Incidents,
)
from fedfire.watch.memory.scene import LEARNT_AFTER_S
from fedfire.watch.memory.store import MemoryStore, StoredPlace
from fedfire.watch.pipeline.alarm_rule import FRAMES_OF_FLAME
from fedfire.watch.pipeline.close_ups import CloseUp
from fedfire.watch.proof.audit import AuditLog
from fedfire.watch.proof.drills import DrillLog, DrillRecord
from fedfire.watch.proof.report import WatchReport, answer_s, midnight_s, report_on
from fedfire.watch.proof.report_table import report_csv
from fedfire.watch.setup_editor import (
    CameraDraft,
    SetupEditor,
    with_sources,
)
from fedfire.watch.status import LIVE_FOLDER, CameraStatus, StatusFiles, WatchStatus, camera_key

__all__ = [
    "CLIP_DELAY_S",
    "FRAMES_OF_FLAME",
    "LEARNT_AFTER_S",
    "LIVE_FOLDER",
    "MAKERS",
    "MASK_KINDS",
    "MAX_COUNTED",
    "MAX_IMPORT_BYTES",
    "MAX_REASON",
    "MAX_SILENCE_S",
    "MISSED",
    "SILENCE_LABEL",
    "AlarmDetail",
    "AuditLog",
    "CameraDraft",
    "CameraStatus",
    "CloseUp",
    "DrillRecord",
    "Event",
    "FoundCamera",
    "Incident",
    "IncidentEvent",
    "IncidentFilter",
    "LoadedModels",
    "MaskKind",
    "OnvifDevice",
    "SetupEditor",
    "Silence",
    "StoredCamera",
    "StoredDestination",
    "StoredPlace",
    "WatchClient",
    "WatchConfig",
    "WatchReport",
    "WeeklyHours",
    "answer_s",
    "camera_key",
    "camera_names",
    "cameras_at",
    "cameras_by_maker",
    "cameras_in",
    "destination_place",
    "discover",
    "local_text",
    "mail_url",
    "midnight_s",
    "polygons",
    "report_csv",
    "seconds_of",
    "typed_sources",
    "utc_text",
    "with_sources",
]

CLIP_DELAY_S = 2 * AFTER_S + 2
"""An event's clip has been written by this long after it."""


def camera_names(state: Path, removed: str = "") -> dict[str, str]:
    """By their ids. A camera that is in neither the status nor the set-up goes by its id.

    `removed` is put after the name of one that was removed, since a new one may have that name.
    """
    names: dict[str, str] = {}
    with suppress(ModelError, OSError):
        if status := StatusFiles(state).status():
            names |= {camera.id: camera.name for camera in status.cameras}
    with suppress(ModelError, OSError):
        setup = SetupFile(state).load()
        names = {id: each.name + removed for id, each in setup.removed.items()} | names
        names |= {camera.id: camera.name for camera in setup.cameras}
    return names


class WatchClient:
    def __init__(self, state: Path) -> None:
        self.incidents, self.memory = Incidents(state), MemoryStore(state)
        self.silences, self.audit, self.drills = (
            SilenceFile(state),
            AuditLog(state),
            DrillLog(state),
        )
        self.starter = name_of_file(file_of(None))
        """The starter's name among the models."""
        self._state, self._status, self._models = state, StatusFiles(state), ModelStore(state)

    def report(self, first: date | None, last: date | None, now_s: float) -> WatchReport:
        return report_on(self._state, first, last, now_s)

    def exclusively(self) -> AbstractContextManager[object]:
        """Keeps a second console out of the state folder."""
        self._status.folder.mkdir(mode=0o700, exist_ok=True)
        return lock_folder(self._status.folder, self._state)

    # Cameras.

    def status(self) -> WatchStatus | None:
        """The last that was published, which may be old."""
        return self._status.status()

    def failure(self) -> str | None:
        """Why a watch that `fedfire serve` started has ended, until the next one runs."""
        with suppress(OSError):
            return self._status.failure_file.read_text("utf-8", "replace")
        return None

    def camera_names(self, removed: str = "") -> dict[str, str]:
        return camera_names(self._state, removed)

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
        return drawn_masks.load(self._state).of(camera.id, kind)

    def set_drawn_masks(self, camera: CameraStatus, masks: Sequence[str], kind: MaskKind) -> None:
        """Raises `ValueError` if they cannot be used, alone or with the config file's."""
        drawn = polygons(masks)
        polygons([*camera.in_force(kind).fixed, *drawn])
        drawn_masks.save(self._state, camera.id, drawn, kind)

    def masked_share(self, camera: CameraStatus, kind: MaskKind) -> float:
        """Of the view, by the masks of that kind and those for everything."""
        shapes = [
            polygon
            for each in dict.fromkeys((kind, MASK_KINDS[0]))
            for polygon in (*camera.in_force(each).fixed, *self.drawn_masks(camera, each))
        ]
        return CameraMask(shapes).share_of(WHOLE)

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

    def add_starter(self) -> str:
        return self._models.put_file(file_of(None))

    def model_stored_s(self, name: str) -> float | None:
        file = self._models.folder / name
        return file.stat().st_mtime if file.is_file() else None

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
        self.audit.note("the command line", "swapped the model", detail=held.model[:8])
        return held.model

    def discard_model(self, name: str) -> None:
        """Unless the watch uses it, or could go back to it."""
        loaded = self.loaded_models()
        if name not in (loaded.current, loaded.previous, loaded.configured):
            (self._models.folder / name).unlink(missing_ok=True)
