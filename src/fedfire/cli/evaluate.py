"""`fedfire evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.options import DATA_HELP, Backbone, ClassMap, Json, ModelPath, Verbose
from fedfire.cli.terminal import show_messages


def evaluate(
    data: Annotated[list[Path], typer.Argument(help=DATA_HELP)],
    model: ModelPath = None,
    split: Annotated[str, typer.Option(metavar="NAME", help="train, val, test or all.")] = "test",
    class_map: ClassMap = None,
    backbone: Backbone = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Score a model on labelled pictures."""
    from fedfire.api import evaluation
    from fedfire.cli.tables import print_scores

    show_messages(verbose)
    scores = evaluation.evaluate(
        data, model=model, split=split, class_map=class_map, backbone=backbone
    )
    if as_json:
        print(json.dumps(scores.model_dump(mode="json")))
    else:
        print_scores(scores, "picture")
