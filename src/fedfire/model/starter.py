"""Where the starters lie: the models inside the package, with the public sums behind them."""

from pathlib import Path
from typing import Literal

StarterName = Literal["starter", "starter-towers"]
NAME: StarterName = "starter"
FOLDER = Path(__file__).with_name("starter_files")
FOLDERS: dict[str, Path] = {NAME: FOLDER, "starter-towers": FOLDER / "towers"}
"""The second has also learnt from lookout towers, whose pictures are for non-commercial use."""
FIRST = FOLDER / "first.safetensors"
"""The first release's starter. It is kept only to recognise what was stored with it."""
UNRESTRICTED, CLOSE_UPS = f"{NAME}/unrestricted", f"{NAME}/close_ups"
"""Arrays in a run's state. They say that its starter had no non-commercial source, and that it was
trained on close-ups. The first starter's sums have neither."""


def is_starter(name: object) -> bool:
    return str(name).strip().lower() in FOLDERS


def model_path(model: Path | None) -> Path:
    """The starter is the default. A starter's name stands for it, unless a file has that name."""
    if model is None:
        return FOLDER
    return (
        FOLDERS[str(model).strip().lower()] if is_starter(model) and not model.exists() else model
    )
