"""`fedfire detect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.options import Backbone, DeviceName, Json, ModelPath
from fedfire.cli.terminal import print_error, say, show_messages


def detect(
    paths: Annotated[list[Path], typer.Argument(help="Pictures, folders of them, or globs.")],
    model: ModelPath = None,
    annotate: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save a copy of each picture there, with its boxes."),
    ] = None,
    backbone: Backbone = None,
    device: DeviceName = None,
    as_json: Json = False,
) -> None:
    """Say whether each picture shows fire or smoke, and where."""
    from fedfire.detector.batch import detect_all
    from fedfire.detector.detector import Detector

    show_messages()
    failed = False
    detector = Detector(model, backbone=backbone, device=device or "auto")
    for finding in detect_all(detector, paths, annotate):
        path, found = finding.path, finding.found
        if isinstance(found, str):
            failed = True
            print_error(found)
            if as_json:
                say(json.dumps({"path": str(path), "error": found}))
        elif as_json:
            copy = {"annotated": str(finding.annotated)} if finding.annotated else {}
            say(json.dumps({"path": str(path), **asdict(found), **copy}))
        else:
            verdict = f"{'ALARM' if found.alarm else 'quiet'}  {found.label:7}  {found.score:.3f}"
            say(f"{verdict}  {path}" + (f"  -> {finding.annotated}" if annotate else ""))
    if failed:
        raise typer.Exit(1)
