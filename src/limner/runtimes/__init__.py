"""Run a backbone or a stored model."""

import os

# ONNX Runtime reports to its makers over the network unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
