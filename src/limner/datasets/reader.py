"""Gather the rows of a file or a folder into a `Dataset`."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from limner.datasets import splits
from limner.datasets.dataset import Dataset, Item, Row
from limner.datasets.formats import annotation_files, read_rows
from limner.datasets.locate import MediaFinder
from limner.datasets.sidecars import read_sidecars
from limner.errors import DataError

_TABLES = ("csv", "json", "jsonl")


@dataclass
class _Entry:
    """Holds an item's data while its rows are being gathered."""

    media: str | None
    folder: Path
    splits: list[str] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Pause the garbage collector, which would search millions of new objects for cycles in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def read_dataset(
    source: str | os.PathLike[str], *, find_media: bool = True, allow_leaks: bool = False
) -> Dataset:
    """Read an annotation file or a folder of any supported format.

    Args:
        source: An annotation file, or a folder with annotations or sidecars.
        find_media: Whether to look for each item's file. Scoring needs none, and can skip the search.
        allow_leaks: Whether an item may be in two splits. If so it counts for the first, and is listed in
            `in_several_splits`. Otherwise it is an error.
    """
    source = Path(source).expanduser()
    entries: dict[str, _Entry] = {}
    files = annotation_files(source) if source.is_dir() else [source]
    format_name = "sidecars"
    if not files:
        _gather(entries, list(read_sidecars(source)), source, source, allow_leaks)
    for file in files:
        format_name, rows = read_rows(file)
        _gather(
            entries, _apply_file_location(rows, format_name, file, source), file.parent, file, allow_leaks
        )
    if not any(any(entry.captions) for entry in entries.values()):
        raise DataError(f"{source}: it holds no captions")

    has_splits = any(entry.splits for entry in entries.values())
    finders = {folder: MediaFinder(folder) for folder in {entry.folder for entry in entries.values()}}
    items = [
        Item(
            id=item_id,
            captions=tuple(filter(None, entry.captions)),
            split=next(iter(entry.splits), splits.UNASSIGNED) if has_splits else splits.hashed_split(item_id),
            media=entry.media,
            path=finders[entry.folder].find(entry.media) if find_media and entry.media else None,
        )
        for item_id, entry in entries.items()
    ]
    empty = [
        name for name, entry in entries.items() if any(entry.captions) for text in entry.captions if not text
    ]
    uncaptioned = tuple(item.media or item.id for item in items if not item.captions)
    captioned = tuple(item for item in items if item.captions)
    leaks = tuple((name, tuple(entry.splits)) for name, entry in entries.items() if len(entry.splits) > 1)
    return Dataset(source, format_name, captioned, uncaptioned, tuple(empty), has_splits, leaks)


def _apply_file_location(rows: list[Row], format_name: str, file: Path, source: Path) -> list[Row]:
    """Give the rows the split and the id prefix that their file's name and folder imply."""
    if format_name in ("flickr", "msvd"):
        listed = splits.listed_splits(file.parent)
        return [
            row._replace(split=listed.get(row.id) or listed.get(row.id.rpartition(".")[0])) for row in rows
        ]
    if any(row.split for row in rows):
        split = None
    elif file == source and format_name in _TABLES:  # A name like my_test.csv need not mean a split.
        split = splits.standard_split(file.stem) if splits.split_of_folder(f"{file.stem}/") else None
    else:
        split = splits.split_named_by(str(file.relative_to(source if file != source else file.parent)))
    # train/metadata.csv and test/metadata.csv may each name a 1.jpg.
    prefix = f"{file.parent.name}/" if format_name in _TABLES and source not in (file, file.parent) else ""
    if not split and not prefix:
        return rows
    return [Row(prefix + row.id, row.media, row.caption, row.split or split, row.place) for row in rows]


def _gather(entries: dict[str, _Entry], rows: list[Row], folder: Path, file: Path, allow_leaks: bool) -> None:
    for row in rows:
        entry = entries.get(row.id) or entries.setdefault(row.id, _Entry(row.media, folder))
        if row.split and (split := splits.standard_split(row.split)) and split not in entry.splits:
            if entry.splits and not allow_leaks:
                raise DataError(
                    f"{file}, {row.place}: {row.id} is in both {entry.splits[0]} and {split}; "
                    "keep it in one split (limner inspect lists every such item)"
                )
            entry.splits.append(split)
        if row.caption is not None:
            entry.captions.append(row.caption)
