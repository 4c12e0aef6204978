"""What the machine and its environment variables decide: the cache's place, limits, and where models run."""

import ctypes
import os
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import platformdirs

from limner.errors import UsageError

CHOICES = {
    "runtime": ("auto", "onnx", "openvino", "torch"),
    "precision": ("auto", "int8", "fp32", "bf16", "fp16"),
    "quality": ("fast", "default", "best"),
}


def cache_folder() -> Path:
    return Path(os.environ.get("LIMNER_CACHE") or platformdirs.user_cache_dir("limner")).expanduser()


def data_folder() -> Path:
    """Return the folder for what, unlike the cache, cannot be made again."""
    return Path(platformdirs.user_data_dir("limner", appauthor=False))


def limit(variable: str, default: int) -> int:
    """Read a whole number from an environment variable."""
    setting = os.environ.get(variable) or str(default)
    if not setting.isdecimal():
        raise UsageError(f"{variable} must be a whole number, not {setting!r}")
    return int(setting)


def usable_cores() -> int:
    """Count the cores that the CPU affinity, the container's quota and OMP_NUM_THREADS all allow."""
    from loky import cpu_count  # It is slow to import, and scoring has no use for it.

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cpu_count(), int(asked))) if asked.isdecimal() else cpu_count()


@dataclass(frozen=True)
class Engine:
    """Where and how a model is run. `limner.load` describes the four settings."""

    device: str = "auto"
    runtime: str = "auto"
    precision: str = "auto"
    quality: str = "default"

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise UsageError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")

    def resolved(self) -> Self:
        """Replace each "auto" with what suits this machine."""
        asked = os.environ.get("LIMNER_RUNTIME", "auto") if self.runtime == "auto" else self.runtime
        runtime = "onnx" if asked == "openvino" else asked  # OpenVINO takes over only the image tower.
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
        if asked == "openvino" and (runtime, device, precision) == ("onnx", "cpu", "int8"):
            runtime = asked
        elif self.runtime == "openvino":
            raise UsageError("the openvino runtime runs on the CPU, in int8, and not with --quality best")
        if runtime == "onnx" and (device != "cpu" or precision not in ("int8", "fp32")):
            raise UsageError("the onnx runtime runs on the CPU, in int8 or fp32; use --runtime torch")
        if runtime == "torch" and precision == "int8":
            raise UsageError("int8 needs the onnx runtime, on the CPU")
        return replace(self, device=device, runtime=runtime, precision=precision)

    @property
    def batch_size(self) -> int:
        """How many pictures or texts are embedded at a time."""
        return 8 if self.device == "cpu" else 128

    @property
    def is_fast(self) -> bool:
        return self.quality == "fast"

    @property
    def variant(self) -> str:
        """A name for the settings that change a backbone's features, such as "int8-fast"."""
        rounding = "-openvino" if self.runtime == "openvino" else ""
        return self.precision + rounding + ("-fast" if self.is_fast else "")


@cache
def _has_gpu() -> bool:
    """PyTorch takes seconds to import, so it is asked only if NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    if not find_spec("torch"):
        return False
    import torch

    return torch.cuda.is_available()
