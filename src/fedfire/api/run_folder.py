"""The files of a run on one machine, and the rules that keep one run from harming another."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedfire.api.settings import Settings
from fedfire.detector import model
from fedfire.errors import RunError
from fedfire.federation import ledger
from fedfire.storage.atomic import PARTIAL_SUFFIX
from fedfire.storage.lock import LOCK, alone_in
from fedfire.storage.records import Record, first_fault, store_record


class Setup(Record):
    """How the run was started."""

    format: Literal["run"] = "run"
    version: Literal[1] = 1
    data: tuple[Path, ...]
    data_fingerprint: str
    settings: Settings


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "settings.json"
        self.record = path / "record.json"
        self.model = path / model.FILE_NAME
        self.report = path / "report.html"
        self.checkpoint = path / "checkpoint.safetensors"
        """A run has begun once this exists. Until then, nothing in the folder is worth keeping."""
        self.ledger = path / ledger.FILE_NAME
        self.parties = path / "parties"
        self._outputs = (
            self.checkpoint,
            self.model,
            self.report,
            self.record,
            self.ledger,
            self.parties,
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out, and leave no folder behind if nothing was written."""
        if self.path.exists() and not self.path.is_dir():
            raise RunError(f"{self.path} is a file. Give --out a folder.")
        created = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        held = alone_in(self.path)
        try:
            with held:
                yield
        finally:
            if not self.settings.exists():
                with suppress(OSError):
                    (self.path / LOCK).unlink(missing_ok=True)
                    if created:
                        self.path.rmdir()

    def setup(self) -> Setup | None:
        """None if there is no run here, and so nothing that a run would replace."""
        if not self.settings.exists():
            if taken := next((file for file in self._outputs if file.exists()), None):
                raise RunError(
                    f"{taken} belongs to no run, and would be replaced. Choose another --out."
                )
            return None
        try:
            return Setup.model_validate_json(self.settings.read_bytes())
        except ValidationError as error:
            raise RunError(
                f"{self.settings} is damaged, or not from this version of fedfire"
                f" ({first_fault(error)}). Choose another folder."
            ) from error

    def start(self, setup: Setup) -> None:
        self._clear_outputs()
        store_record(self.settings, setup)

    def abandon(self) -> None:
        self._clear_outputs()
        self.settings.unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove what a kill left half written."""
        for file in self._outputs:
            for partial in self.path.glob(f".{file.name}.*{PARTIAL_SUFFIX}"):
                partial.unlink()

    def _clear_outputs(self) -> None:
        for path in self._outputs:
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
