"""`fedfire detect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.options import Backbone, Json, ModelPath
from fedfire.cli.terminal import complain, say, show_messages


def detect(
    paths: Annotated[list[Path], typer.Argument(help="Pictures, or folders of them.")],
    model: ModelPath,
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Say whether each picture shows fire or smoke."""
    from fedfire.api.detection import detect_all
    from fedfire.detector.detector import Detector

    show_messages()
    failed = False
    for path, found in detect_all(Detector(model, backbone=backbone), paths):
        if isinstance(found, str):
            failed = True
            complain(found)
            if as_json:
                say(json.dumps({"path": str(path), "error": found}))
        elif as_json:
            say(json.dumps({"path": str(path), **asdict(found), "boxes": []}))
        else:
            say(
                f"{'ALARM' if found.alarm else 'quiet'}  {found.label:7}  {found.score:.3f}  {path}"
            )
    if failed:
        raise typer.Exit(1)
