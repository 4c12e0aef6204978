"""Choose where PyTorch runs."""

import torch

from limner.errors import UsageError, first_line


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # each backend fails in its own way
        raise UsageError(f"device {name!r} is not available; try auto or cpu ({first_line(error)})") from None
