"""The one place that opens a trained model, whatever its format and its recipe."""

from pathlib import Path

from fedfire.detector.exported import OnnxClassifier, is_export
from fedfire.evaluation.scoring import Scoring
from fedfire.model.model_file import Model
from fedfire.model.onnx.runtime import device_named
from fedfire.model.predictor import Predictor
from fedfire.model.starter import model_path
from fedfire.recipes.entry import LocalOptions
from fedfire.recipes.registry import recipe_entry


def open_model(
    model: Path | None = None, backbone: Path | None = None, device: str = "auto"
) -> Predictor:
    """`model` is a model file, a run folder or an export. Without one, it is the starter."""
    path, device = model_path(model), device_named(device)
    if is_export(path):
        exported = OnnxClassifier(path, device)
        return Predictor(exported.card, exported)
    loaded, local = Model.load(path), LocalOptions(backbone, device=device)
    return Predictor(loaded.card, recipe_entry(loaded.card.recipe).open_classifier(loaded, local))


def scoring_for(predictor: Predictor) -> Scoring:
    return recipe_entry(predictor.card.recipe).scoring(predictor)
