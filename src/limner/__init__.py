"""Describe images and videos in a sentence.

>>> limner.load().caption("dog.jpg").text  # doctest: +SKIP
"""

import os

import lazy_loader

__version__ = "0.1.0"

# ONNX Runtime reports to its makers over the network unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# The public names are listed in __init__.pyi. Each is imported on first use, to keep the start quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
