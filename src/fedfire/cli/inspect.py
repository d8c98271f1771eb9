"""`fedfire inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.options import DATA_HELP, Backbone, ClassMap, Json
from fedfire.cli.terminal import show_messages
from fedfire.progress import log


def inspect(
    data: Annotated[list[Path], typer.Argument(help=DATA_HELP)],
    class_map: ClassMap = None,
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw some pictures of each class with their boxes."),
    ] = None,
    backbone: Backbone = None,
    as_json: Json = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Name every skipped file and every duplicate.")
    ] = False,
) -> None:
    """Show how labelled pictures are understood, and what is wrong with them."""
    from fedfire.cli.inspection_text import print_inspection
    from fedfire.data import inspection
    from fedfire.detector.label_check import label_notes

    show_messages(verbose)
    found = inspection.inspect(data, class_map, sheet, lambda seen: label_notes(seen, backbone))
    if as_json:
        print(json.dumps(asdict(found)))
    else:
        print_inspection(found, verbose)
    for note in found.notes:
        log.warning(note)
    if sheet:
        log.info("Contact sheet: %s", sheet)
