"""`fedfire evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.options import DATA_HELP, Backbone, ClassMap, Json, ModelPath, Verbose
from fedfire.cli.terminal import show_messages
from fedfire.errors import UsageError


def evaluate(
    data: Annotated[list[Path], typer.Argument(help=DATA_HELP)],
    model: ModelPath = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="train, val, test (default) or all.")
    ] = None,
    class_map: ClassMap = None,
    fps: Annotated[
        float | None,
        typer.Option("--fps", metavar="N", help="Frames a second of clips with no timestamps."),
    ] = None,
    backbone: Backbone = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Score a model on labelled pictures, or the whole watch on a manifest of clips."""
    from fedfire.cli.tables import print_clip_scores, print_scores
    from fedfire.data.clip_manifest import lists_clips
    from fedfire.detector import evaluate
    from fedfire.detector.opener import open_model
    from fedfire.watch import clip_evaluation

    show_messages(verbose)
    if len(data) == 1 and not split and lists_clips(data[0]):
        predictor = open_model(model, backbone)
        watched = clip_evaluation.evaluate_clips(data[0], predictor, class_map, fps)
        if as_json:
            print(json.dumps(watched.model_dump(mode="json")))
        else:
            print_clip_scores(watched)
        return
    if fps is not None:
        raise UsageError("--fps is for one manifest of clips, without --split. Leave it out.")
    scores = evaluate.evaluate(
        data, model=model, split=split or "test", class_map=class_map, backbone=backbone
    )
    if as_json:
        print(json.dumps(scores.model_dump(mode="json")))
    else:
        print_scores(scores, "picture")
