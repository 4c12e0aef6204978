"""What a dataset holds, and what is wrong with it."""

import os
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Any

from limner.datasets.dataset import Item
from limner.datasets.leaks import find_leaks
from limner.datasets.reader import read_dataset


def inspect_dataset(source: str | os.PathLike[str]) -> dict[str, Any]:
    """What `limner inspect --json` prints. Media files are found and compared, but not decoded."""
    dataset = read_dataset(source, allow_leaks=True)
    without_media = [item for item in dataset.items if item.path is None]
    captions = [caption for item in dataset.items for caption in item.captions]
    captions_only = dataset.captions_only  # such a table names no files, so none is missing
    return {
        "format": dataset.format,
        **_counts([item for item in dataset.items if item.path is not None]),
        "has_splits": dataset.has_splits,
        "captions_only": captions_only,
        "without_media": _counts(without_media),
        "caption_words": _spread([len(caption.split()) for caption in captions]),
        "caption_characters": _spread([len(caption) for caption in captions]),
        "missing": [item.media or item.id for item in without_media if not captions_only],
        "uncaptioned": list(dataset.uncaptioned),
        "empty_captions": list(dataset.empty_captions),
        "leaks": [
            {"cause": leak.cause, "items": [{"id": name, "split": split} for name, split in leak.items]}
            for leak in find_leaks(dataset)
        ],
    }


def _counts(items: Sequence[Item]) -> dict[str, Any]:
    return {
        "items": len(items),
        "captions": sum(len(item.captions) for item in items),
        "splits": dict(Counter(item.split for item in items).most_common()),
    }


def _spread(lengths: list[int]) -> dict[str, float]:
    lengths.sort()
    return {
        "min": lengths[0],
        "median": median(lengths),
        "p95": lengths[len(lengths) * 95 // 100],
        "max": lengths[-1],
    }
