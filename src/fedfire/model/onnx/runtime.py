"""The one place that opens an ONNX Runtime session, on the CPU or on an accelerator."""

import io
import os
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator

from fedfire.errors import UsageError

INPUT = "picture"
_DeviceName = Literal["auto", "cpu", "cuda", "openvino"]
Device = Annotated[_DeviceName, BeforeValidator(lambda text: str(text).strip().lower())]


@dataclass(frozen=True)
class _Accelerator:
    provider: str
    package: str
    options: dict[str, str] = field(default_factory=dict)


ACCELERATORS = {
    "cuda": _Accelerator("CUDAExecutionProvider", '"onnxruntime-gpu[cuda,cudnn]"'),
    "openvino": _Accelerator(
        "OpenVINOExecutionProvider", "onnxruntime-openvino", {"device_type": "AUTO"}
    ),
}
"""`auto` is none of them: on the CPU, the same pictures give the same bits in every run."""


def device_named(text: str) -> str:
    if (name := text.strip().lower()) not in (names := get_args(_DeviceName)):
        raise UsageError(f"--device cannot be {text!r}. Choose one of: {', '.join(names)}.")
    return name


def has_provider(device: str) -> bool:
    accelerator = ACCELERATORS.get(device)
    return not accelerator or accelerator.provider in _onnxruntime().get_available_providers()


def check_provider(device: str) -> None:
    if not has_provider(device):
        raise UsageError(
            f"This ONNX Runtime has no provider for {device}. Use --device cpu, or run: pip"
            f" uninstall onnxruntime && pip install {ACCELERATORS[device].package}"
        )


def open_session(graph: bytes, device: str = "cpu") -> Any:
    """A session on one thread: pictures run side by side, and never share a batch's int8 scale."""
    onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # It would print each error that it also raises.
    if not (accelerator := ACCELERATORS.get(device)):
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    check_provider(device)
    if device == "cuda":
        _load_cuda_libraries()
    unusable = UsageError(
        f"Cannot run the model on {device}. Check its driver, or use --device cpu."
    )
    try:
        session = onnxruntime.InferenceSession(
            graph, options, [(accelerator.provider, accelerator.options)], enable_fallback=0
        )
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise unusable from error
    if accelerator.provider not in session.get_providers():  # It has quietly taken the CPU.
        raise unusable
    return session


@cache
def _load_cuda_libraries() -> None:
    """ONNX Runtime looks for the CUDA and cuDNN that pip installs only when it is asked to."""
    with redirect_stdout(io.StringIO()):  # It would print what it lacks, amid a command's JSON.
        _onnxruntime().preload_dlls()


def _onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Its official builds report to Microsoft otherwise.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
