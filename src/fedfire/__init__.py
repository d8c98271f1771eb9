"""Train one fire and smoke detector across sites that cannot share their pictures.

The names here are the whole public API. They load late, so that `fedfire --help` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fedfire.errors import FedfireError

if TYPE_CHECKING:
    from fedfire.api.evaluation import evaluate
    from fedfire.api.training import train
    from fedfire.detector.detector import Detector

__all__ = ["Detector", "FedfireError", "evaluate", "train"]

_HOMES = {"Detector": "detector.detector", "evaluate": "api.evaluation", "train": "api.training"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedfire' has no attribute {name!r}")
    return getattr(import_module(f"fedfire.{_HOMES[name]}"), name)
