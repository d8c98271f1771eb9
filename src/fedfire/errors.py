"""The one exception family. A message says what was wrong, where, and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager


class FedfireError(Exception):
    """Anything that fedfire can explain to its user in a line or two."""


class UsageError(FedfireError):
    """The settings are wrong or contradict one another."""


class DataError(FedfireError):
    """Pictures or labels cannot be used as they are."""


class PictureError(DataError):
    """One picture cannot be read."""


class ModelError(FedfireError):
    """A model, a backbone or another stored file is missing or damaged."""


class RunError(FedfireError):
    """A run cannot start or go on."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FedfireError(
            f"This needs the package {error.name}. In fedfire's source folder, run:"
            f' pip install ".[{extra}]"'
        ) from error
