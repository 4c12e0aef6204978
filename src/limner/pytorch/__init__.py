"""What needs PyTorch outside training: running on a GPU, exporting graphs, explaining, and hub models."""
