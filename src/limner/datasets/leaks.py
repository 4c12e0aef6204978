"""Find items that a model would train on and then be scored on."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from limner.datasets.dataset import Dataset, Item
from limner.datasets.splits import UNASSIGNED


@dataclass(frozen=True)
class Leak:
    cause: Literal["same id", "same content", "same source video"]
    items: tuple[tuple[str, str], ...]  # id and split


def find_leaks(dataset: Dataset) -> list[Leak]:
    leaks = [
        Leak("same id", tuple((name, split) for split in splits))
        for name, splits in dataset.in_several_splits
    ]
    items = [item for item in dataset.items if item.split != UNASSIGNED]
    for same_size in _across_splits(items, _size):  # so that few files need reading
        leaks += [_leak("same content", group) for group in _across_splits(same_size, _digest)]
    if dataset.format == "msvd":  # a clip's name is its YouTube id, its start and its end
        groups = _across_splits(items, lambda item: item.id.rsplit("_", 2)[0])
        leaks += [_leak("same source video", group) for group in groups]
    return leaks


def _across_splits(items: Iterable[Item], key: Callable[[Item], Hashable]) -> Iterator[list[Item]]:
    """The groups of items with one key that are not all in one split. A key of None is no key."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    groups.pop(None, None)
    return (group for group in groups.values() if len({item.split for item in group}) > 1)


def _leak(cause: Literal["same content", "same source video"], items: list[Item]) -> Leak:
    return Leak(cause, tuple((item.id, item.split) for item in items))


def _size(item: Item) -> int | None:
    with suppress(OSError):
        return (item.path.stat().st_size or None) if item.path else None
    return None


def _digest(item: Item) -> bytes | None:
    if item.path:
        with suppress(OSError), item.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    return None
