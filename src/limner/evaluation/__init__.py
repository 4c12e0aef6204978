"""Score a model (`model.py`) or a file of results (`results.py`) against a dataset."""
