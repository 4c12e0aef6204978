"""Describe images and videos in a sentence.

>>> limner.load().caption("dog.jpg").text  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from limner.errors import DataError, JobError, LimnerError, MediaError, ModelError, TrainingError, UsageError

if TYPE_CHECKING:
    from limner.captioner import Captioner, load
    from limner.captions import Candidate, Caption, CaptionOptions
    from limner.datasets.inspection import inspect_dataset
    from limner.evaluation.model import evaluate
    from limner.evaluation.results import Evaluation, score_file
    from limner.explanations import Explanation
    from limner.jobs.job import CaptionJob
    from limner.jobs.records import JobSummary
    from limner.media.shots import SegmentLengths
    from limner.metrics import Scores, score
    from limner.runtimes.export import export
    from limner.training import TrainingResult, train

__version__ = "0.1.0"
__all__ = [
    "Candidate",
    "Caption",
    "CaptionJob",
    "CaptionOptions",
    "Captioner",
    "DataError",
    "Evaluation",
    "Explanation",
    "JobError",
    "JobSummary",
    "LimnerError",
    "MediaError",
    "ModelError",
    "Scores",
    "SegmentLengths",
    "TrainingError",
    "TrainingResult",
    "UsageError",
    "evaluate",
    "export",
    "inspect_dataset",
    "load",
    "score",
    "score_file",
    "train",
]

# Imported on first use, so that scoring never waits for PyTorch.
_HOMES = {
    "CaptionJob": "jobs.job",
    "JobSummary": "jobs.records",
    "Candidate": "captions",
    "Caption": "captions",
    "Explanation": "explanations",
    "export": "runtimes.export",
    "CaptionOptions": "captions",
    "SegmentLengths": "media.shots",
    "Captioner": "captioner",
    "load": "captioner",
    "inspect_dataset": "datasets.inspection",
    "Evaluation": "evaluation.results",
    "score_file": "evaluation.results",
    "evaluate": "evaluation.model",
    "Scores": "metrics",
    "score": "metrics",
    "TrainingResult": "training",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'limner' has no attribute {name!r}")
    return getattr(import_module(f"limner.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
