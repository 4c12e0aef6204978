"""Report what a dataset holds and what is wrong with it, including leaks between its splits."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from statistics import median
from typing import Any

from limner.datasets.dataset import Dataset, Item
from limner.datasets.reader import check_columns, read_dataset
from limner.datasets.splits import UNASSIGNED
from limner.store.files import file_digest


def inspect_dataset(
    source: str | os.PathLike[str], *, media_column: str | None = None, caption_column: str | None = None
) -> dict[str, Any]:
    """Count a dataset's items and captions, and list its problems.

    Media files are found and compared with each other, but they are not decoded.

    Args:
        source: An annotation file, or a folder with annotations or sidecars.
        media_column: The column of a table that names the files, if it has an unusual name.
        caption_column: The same for the captions.

    Returns:
        The dictionary that `limner inspect --json` prints. It has these keys:

        format: The name of the format that was detected, such as "coco" or "sidecars".
        items, captions, splits: Counts of the items that have media and a caption.
        without_media: The same three counts, for the items whose media was not found.
        captions_only: Whether it is a table of captions that names no files.
        has_splits: False if the splits come from a hash.
        caption_words, caption_characters: The `min`, `median`, `p95` and `max` of the captions' lengths.
        missing, uncaptioned, empty_captions: The names of the items that have that problem.
        leaks: Each one's `cause`, and its `items` with their `id` and `split`.
    """
    dataset = read_dataset(source, allow_leaks=True, media_column=media_column, caption_column=caption_column)
    check_columns(dataset, media_column, caption_column)
    without_media = [item for item in dataset.items if item.path is None]
    # An accented letter counts as one character, even where its accent is stored separately.
    captions = [unicodedata.normalize("NFC", caption) for item in dataset.items for caption in item.captions]
    captions_only = dataset.captions_only  # Such a table names no files, so none can be missing.
    return {
        "format": dataset.format,
        **_counts([item for item in dataset.items if item.path is not None]),
        "has_splits": dataset.has_splits,
        "captions_only": captions_only,
        "without_media": _counts(without_media),
        "caption_words": _length_statistics([len(caption.split()) for caption in captions]),
        "caption_characters": _length_statistics([len(caption) for caption in captions]),
        "missing": [item.media or item.id for item in without_media if not captions_only],
        "uncaptioned": list(dataset.uncaptioned),
        "empty_captions": list(dataset.empty_captions),
        "leaks": [
            {"cause": cause, "items": [{"id": name, "split": split} for name, split in items]}
            for cause, items in _find_leaks(dataset)
        ],
    }


def _counts(items: Sequence[Item]) -> dict[str, Any]:
    return {
        "items": len(items),
        "captions": sum(len(item.captions) for item in items),
        "splits": dict(Counter(item.split for item in items).most_common()),
    }


def _length_statistics(lengths: list[int]) -> dict[str, float]:
    lengths.sort()
    p95 = lengths[len(lengths) * 95 // 100]
    return {"min": lengths[0], "median": median(lengths), "p95": p95, "max": lengths[-1]}


def _find_leaks(dataset: Dataset) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Find items that a model would be both trained and scored on. Yield a cause, and ids with splits."""
    for name, splits in dataset.in_several_splits:
        yield "same id", [(name, split) for split in splits]
    items = [item for item in dataset.items if item.split != UNASSIGNED]
    for same_size in _across_splits(items, _size):  # Compare sizes first, so that few files need reading.
        for group in _across_splits(same_size, _digest):
            yield "same content", [(item.id, item.split) for item in group]
    if dataset.format == "msvd":  # A clip's name is its YouTube id, its start and its end.
        for group in _across_splits(items, lambda item: item.id.rsplit("_", 2)[0]):
            yield "same source video", [(item.id, item.split) for item in group]


def _across_splits(items: Iterable[Item], key: Callable[[Item], Hashable]) -> Iterator[list[Item]]:
    """Group items by key, and yield the groups that span several splits. A key of None is ignored."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    groups.pop(None, None)
    return (group for group in groups.values() if len({item.split for item in group}) > 1)


def _size(item: Item) -> int | None:
    with suppress(OSError):
        return (item.path.stat().st_size or None) if item.path else None
    return None


def _digest(item: Item) -> str | None:
    with suppress(OSError):
        return file_digest(item.path) if item.path else None
    return None
