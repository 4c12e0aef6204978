"""Where and how exactly a model is run."""

import ctypes
import os
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import Self

from limner.errors import UsageError

CHOICES = {
    "runtime": ("auto", "onnx", "torch"),
    "precision": ("auto", "int8", "fp32", "bf16", "fp16"),
    "quality": ("fast", "default", "best"),
}


@dataclass(frozen=True)
class Engine:
    device: str = "auto"
    runtime: str = "auto"
    precision: str = "auto"  # of the backbone, where nearly all the work is; the network stays in fp32
    quality: str = "default"

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise UsageError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")

    def settled(self) -> Self:
        """With no "auto" left. On a machine without a GPU this imports nothing."""
        runtime = os.environ.get("LIMNER_RUNTIME", "auto") if self.runtime == "auto" else self.runtime
        wants_onnx = runtime == "onnx" or self.precision == "int8"
        device = self.device
        if device == "auto":
            device = "cuda" if not wants_onnx and _has_gpu() else "cpu"
        if runtime == "auto" or (self.runtime == "auto" and wants_onnx):
            runtime = "onnx" if device == "cpu" and self.precision not in ("bf16", "fp16") else "torch"
        precision = self.precision
        if precision == "auto":
            precision = "int8" if runtime == "onnx" else "fp16" if device.startswith("cuda") else "fp32"
            precision = "fp32" if self.quality == "best" else precision
        if runtime == "onnx" and (device != "cpu" or precision not in ("int8", "fp32")):
            raise UsageError("the onnx runtime runs on the CPU, in int8 or fp32; use --runtime torch")
        if runtime == "torch" and precision == "int8":
            raise UsageError("int8 needs the onnx runtime, on the CPU")
        return replace(self, device=device, runtime=runtime, precision=precision)

    @classmethod
    def exact(cls, device: str) -> Self:
        """Full precision, as for training and for scores."""
        return cls(device, "torch", "fp32").settled()

    @property
    def batch_size(self) -> int:
        """Pictures or texts at a time."""
        return 8 if self.device == "cpu" else 128

    @property
    def merges_tokens(self) -> bool:
        return self.quality == "fast"

    @property
    def variant(self) -> str:
        """What, besides the backbone itself, decides its features."""
        return self.precision + ("-fast" if self.merges_tokens else "")


@cache
def _has_gpu() -> bool:
    """PyTorch takes seconds to import, so it is only asked where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    if not find_spec("torch"):
        return False
    import torch

    return torch.cuda.is_available()
