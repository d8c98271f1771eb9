"""Arrays and a record in one safetensors file, with a format version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fedfire.errors import ModelError
from fedfire.storage.atomic import write_atomically
from fedfire.storage.records import Record, first_fault

Arrays = Mapping[str, NDArray[Any]]
R = TypeVar("R", bound=Record)

# safetensors writes metadata keys in random order. With one key, equal content gives equal bytes.
_KEY = "fedfire"


@dataclass(frozen=True)
class TensorFormat(Generic[R]):
    name: str
    version: int
    record: type[R]
    advice: str
    """What to do when a file is damaged."""

    def save(self, path: Path, record: R, arrays: Arrays, mode: int = 0o666) -> None:
        header = {"format": self.name, "version": self.version, **record.model_dump(mode="json")}
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        header["checksum"] = _checksum(header, arrays)
        write_atomically(path, save(arrays, {_KEY: json.dumps(header)}), mode)

    def load(self, path: Path) -> tuple[R, Arrays]:
        try:
            with safe_open(path, "numpy") as file:
                header = self._header(path, (file.metadata() or {}).get(_KEY, "{}"))
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if header.pop("checksum", None) != _checksum(header, arrays):
                raise ValueError("its checksum is wrong")
            del header["format"], header["version"]
            return self.record.model_validate(header), arrays
        except (SafetensorError, ValueError, TypeError, RecursionError) as error:
            why = first_fault(error) if isinstance(error, ValidationError) else error
            raise ModelError(f"{path} is damaged ({why}). {self.advice}") from error

    def _header(self, path: Path, text: str) -> dict[str, Any]:
        header = dict(json.loads(text))
        if header.get("format") != self.name:
            raise ModelError(f"{path} is not a fedfire {self.name}. {self.advice}")
        if header.get("version") != self.version:
            raise ModelError(
                f"{path} has format version {header.get('version')}, and this fedfire reads"
                f" version {self.version}. Upgrade fedfire."
            )
        return header


def _checksum(header: dict[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()
