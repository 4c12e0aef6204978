"""Train a model from a recipe and captioned files."""

from limner.training.run import TrainingResult, train

__all__ = ["TrainingResult", "train"]
