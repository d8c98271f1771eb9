"""The updates that a site has sent, kept so that it can withdraw them."""

from pathlib import Path

from fedfire.storage.atomic import PRIVATE
from fedfire.storage.records import Record
from fedfire.storage.tensor_file import Arrays, TensorFormat

_FORMAT = TensorFormat("kept update", 1, Record, "Restore it from a backup.")


class KeptUpdates:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def file(self, sum_id: str) -> Path:
        return self._folder / f"{sum_id}.safetensors"

    def keep(self, sum_id: str, update: Arrays) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        _FORMAT.save(self.file(sum_id), Record(), update, PRIVATE)

    def load(self, sum_id: str) -> Arrays:
        return _FORMAT.load(self.file(sum_id))[1]
