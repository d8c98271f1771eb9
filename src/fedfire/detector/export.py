"""`fedfire export`: a model as one ONNX file, from a picture's bytes to its alarm."""

from pathlib import Path

from onnx import helper

from fedfire.detector.exported import SUFFIX, is_export
from fedfire.errors import UsageError
from fedfire.model.model_file import Model
from fedfire.model.onnx.alarm_outputs import alarm_model
from fedfire.model.onnx.export_format import (
    METADATA_KEY,
    ExportHeader,
    plain_metadata,
    with_checksum,
)
from fedfire.model.onnx.graph import GraphBuilder
from fedfire.model.starter import model_path
from fedfire.recipes.entry import LocalOptions
from fedfire.recipes.registry import recipe_entry
from fedfire.storage.atomic import write_atomically


def export(model: Path | None, out: Path, backbone: Path | None = None) -> None:
    if not is_export(out):
        raise UsageError(f"--out cannot be {out}. Give a file name that ends in {SUFFIX}.")
    if model and is_export(model):
        raise UsageError(f"{model} is an export already. Name a model file or a run folder.")
    loaded = Model.load(model_path(model))
    loaded.card.log_warnings()
    graph = export_graph(loaded, backbone)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, graph)


def export_graph(model: Model, backbone: Path | None) -> bytes:
    graph, card = GraphBuilder(), model.card
    outputs, answer = recipe_entry(card.recipe).add_to_export(graph, model, LocalOptions(backbone))
    built = alarm_model(graph, outputs, card.threshold)
    header = ExportHeader(card=card, known_answer=answer.tolist())
    helper.set_model_props(built, plain_metadata(card) | {METADATA_KEY: header.model_dump_json()})
    return with_checksum(built.SerializeToString())
