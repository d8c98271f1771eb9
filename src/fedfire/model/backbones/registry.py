"""Every backbone by the name that a model's card gives it, and the one place that opens one."""

from collections.abc import Callable
from pathlib import Path

from fedfire.errors import ModelError
from fedfire.model.backbones.dinov2 import DINOV2_SMALL, Dinov2
from fedfire.model.backbones.interface import Backbone

DEFAULT_BACKBONE = DINOV2_SMALL.repository
BACKBONES: dict[str, Callable[[Path | None, str], Backbone]] = {DEFAULT_BACKBONE: Dinov2}


def open_backbone(
    folder: Path | None = None, name: str = DEFAULT_BACKBONE, device: str = "cpu"
) -> Backbone:
    """With the weights in `folder`, or else with the published ones."""
    if name not in BACKBONES:
        raise ModelError(f"This fedfire does not have the backbone {name!r}. Upgrade fedfire.")
    return BACKBONES[name](folder, device)
