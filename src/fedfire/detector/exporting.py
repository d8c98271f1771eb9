"""Writing a model as one ONNX file."""

from pathlib import Path

from fedfire.detector.export import export_graph
from fedfire.detector.exported import SUFFIX, is_export
from fedfire.errors import UsageError
from fedfire.model.model_file import Model
from fedfire.model.starter import model_path
from fedfire.progress import log
from fedfire.storage.atomic import write_atomically


def export(model: Path | None, out: Path, backbone: Path | None = None) -> None:
    if not is_export(out):
        raise UsageError(f"--out takes a file name that ends in {SUFFIX}, and {out} is none.")
    if model and is_export(model):
        raise UsageError(f"{model} is an export already. Name a model file or a run folder.")
    loaded = Model.load(model_path(model))
    for warning in loaded.card.warnings():
        log.warning(warning)
    graph = export_graph(loaded, backbone)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, graph)
