"""Running a model that was exported as one ONNX file."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import ValidationError

from fedfire.detector.known_answer import check_answer, probe
from fedfire.detector.model import Card
from fedfire.detector.runtime import INPUT, open_session
from fedfire.detector.scores import Look
from fedfire.errors import ModelError
from fedfire.storage.records import Record, first_fault

SUFFIX = ".onnx"
METADATA_KEY = "fedfire"
_MAX_BYTES = 2**31
"""No ONNX file can be larger."""
_ADVICE = "Make it again with fedfire export."


class Header(Record):
    format: Literal["export"] = "export"
    version: Literal[1] = 1
    card: Card
    known_answer: list[float]
    """The output `features` for the probe."""


def is_export(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not path.is_dir()


class Exported:
    """It needs no backbone, network or PyTorch."""

    def __init__(self, path: Path) -> None:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise ModelError(f"There is no model at {path}. Name a file from fedfire export.")
        import onnx

        graph = path.read_bytes()
        try:
            if _names_a_file(onnx.load_model_from_string(graph)):
                raise ModelError(f"{path} refers to other files, as no export does. {_ADVICE}")
            self._session = open_session(graph)
            header = _header(path, self._session.get_modelmeta().custom_metadata_map)
            (answer,) = self._session.run(["features"], {INPUT: np.asarray(probe())})
        except ModelError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise ModelError(f"{path} is damaged, or is not ONNX. {_ADVICE}") from error
        check_answer(answer, np.array(header.known_answer))
        self.card = header.card
        self._outputs = ["logits", "heat"] if self.card.recipe == "solve" else ["logits"]

    def look(self, image: Image.Image) -> Look:
        outputs = self._session.run(self._outputs, {INPUT: np.asarray(image)})
        return Look(*(output.astype(np.float64) for output in outputs))


def _names_a_file(message: Any) -> bool:
    """ONNX Runtime would read a tensor's data from wherever it says, at any depth of the graph."""
    for field, value in message.ListFields():
        if field.name == "external_data":
            return True
        parts = [value] if hasattr(value, "ListFields") else value
        if field.message_type and any(map(_names_a_file, parts)):
            return True
    return False


def _header(path: Path, metadata: dict[str, str]) -> Header:
    if METADATA_KEY not in metadata:
        raise ModelError(f"{path} is not a fedfire model. Name a file from fedfire export.")
    try:
        return Header.model_validate_json(metadata[METADATA_KEY])
    except ValidationError as error:
        raise ModelError(
            f"{path} is damaged, or from a later fedfire ({first_fault(error)}). {_ADVICE}"
        ) from error
