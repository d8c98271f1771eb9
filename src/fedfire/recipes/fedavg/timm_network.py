"""A timm network: building one, and scoring with it. This needs PyTorch."""

import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors import SafetensorError

from fedfire.errors import ModelError, UsageError, needs_extra
from fedfire.model.backbones.weights import HubWeights
from fedfire.model.model_file import Card, Model
from fedfire.model.prediction import Floats, Prediction
from fedfire.storage.tensor_file import Arrays

with needs_extra("torch"):
    import timm
    import torch

TorchModule = torch.nn.Module


def describe(name: str) -> Any:
    """timm's facts about a network. A prefix such as `hf-hub:` would let a name fetch files."""
    try:
        if re.fullmatch(r"[\w.]+", name) and timm.is_model(name):
            return timm.get_pretrained_cfg(name)
    except RuntimeError:
        pass
    raise UsageError(
        f"timm has no network {name!r}. Name one such as resnet18 or resnet50.a1_in1k."
    )


def published(name: str) -> HubWeights:
    repository = describe(name).hf_hub_id
    if not repository:
        raise UsageError(f"No weights are published for {name}. Add --no-pretrained.")
    return HubWeights(repository)


def pick_device(name: str) -> torch.device:
    if name == "openvino":
        raise UsageError("PyTorch cannot use OpenVINO. Use --device cpu, or export the model.")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("PyTorch finds no CUDA device here. Use --device cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def build(card: Card, weights: Path | None = None, seed: int = 0) -> TorchModule:
    """With published weights if given, and the rest drawn from `seed`."""
    name = card.backbone.name
    options: dict[str, Any] = {"num_classes": len(card.classes), "pretrained": bool(weights)}
    if describe(name).fixed_input_size:
        options["img_size"] = card.preprocessing.size_px
    if weights:  # A file of our choosing keeps timm from falling back on a pickle.
        options["pretrained_cfg_overlay"] = {"file": str(weights), "custom_load": False}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        try:
            network: TorchModule = timm.create_model(name, **options)
        except (RuntimeError, SafetensorError) as error:
            raise ModelError(
                f"{weights} is damaged, or holds no weights of {name}. Fetch them again."
            ) from error
    return network


def place(network: TorchModule, device: torch.device) -> TorchModule:
    """Channels last makes convolutions faster, on CPU and GPU alike."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def arrays_of(network: TorchModule) -> dict[str, Any]:
    return {name: t.cpu().numpy().copy() for name, t in network.state_dict().items()}


def load_arrays(network: TorchModule, arrays: Arrays) -> None:
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise ModelError("The model's tensors do not fit its network. Train again.") from error


def as_batch(pixels: Sequence[Any], device: torch.device) -> torch.Tensor:
    return torch.from_numpy(np.stack(pixels)).to(device, memory_format=torch.channels_last)


def as_onnx(model: Model, opset: int) -> bytes:
    """The network alone, from one picture's normalised `pixels` to its `logits`."""
    network, side = build(model.card).eval(), model.card.preprocessing.size_px
    load_arrays(network, model.tensors)
    file: Any = io.BytesIO()
    # The tracing exporter warns that it is old. The newer one would need another package.
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.onnx.export(
                network,
                (torch.zeros(1, 3, side, side),),
                file,
                input_names=["pixels"],
                output_names=["logits"],
                opset_version=opset,
                dynamo=False,
            )
        except RuntimeError as error:
            raise ModelError(
                f"PyTorch cannot export {model.card.backbone.name}: {str(error).splitlines()[0]}"
                " Train with another --network."
            ) from error
    return bytes(file.getvalue())


class TimmClassifier:
    def __init__(self, model: Model, device: str = "auto") -> None:
        self.preprocessing = model.card.preprocessing
        self._device = pick_device(device)
        self._network = place(build(model.card), self._device).eval()
        load_arrays(self._network, model.tensors)

    def infer(self, image: Image.Image) -> Prediction:
        return Prediction(self.logits_of_pixels([self.preprocessing(image)])[0])

    def logits_of_pixels(self, pixels: Sequence[Any]) -> Floats:
        with torch.inference_mode():
            logits: Floats = self._network(as_batch(pixels, self._device)).double().cpu().numpy()
        return logits
