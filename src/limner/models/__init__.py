"""The networks. Tensors in, tensors out; no files and no network."""
