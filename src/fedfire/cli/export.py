"""`fedfire export`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.options import Backbone, Json
from fedfire.cli.terminal import say, show_messages


def export(
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    model: Annotated[
        Path | None, typer.Option(metavar="M", help="A model file or a run folder (the starter).")
    ] = None,
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Write a model as one ONNX file, which ONNX Runtime can run alone."""
    from fedfire.detector.export import export as write_export

    show_messages()
    write_export(model, out, backbone)
    size = out.stat().st_size
    written = {"path": str(out), "bytes": size}
    say(json.dumps(written) if as_json else f"Export: {out} ({size / 1e6:.1f} MB)")
