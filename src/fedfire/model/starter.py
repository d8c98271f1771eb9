"""Where the starter lies: the model inside the package, with the public sums behind it."""

from pathlib import Path

NAME = "starter"
FOLDER = Path(__file__).with_name("starter_files")


def model_path(model: Path | None) -> Path:
    """The starter is the default, and the word names it too unless a file or folder does."""
    named = model is not None and str(model).lower() == NAME and not model.exists()
    return FOLDER if model is None or named else model
