"""All work with ONNX: exporting weightless graphs, building runnable ones, and running them."""
