"""Find a dataset's annotation files, detect their format by content, and gather them into a `Dataset`."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from limner.datasets import published, splits, tables
from limner.datasets.dataset import Dataset, Item, Row
from limner.datasets.files import check_lengths, numbered_lines, parse_json, read_text
from limner.datasets.locate import MediaFinder
from limner.datasets.sidecars import has_sidecars, read_sidecars
from limner.errors import DataError
from limner.text import name_some

_TABLES = ("csv", "json", "jsonl")
# These are the file names of published datasets, best first. Files that match one line are read together.
_KNOWN_NAMES = (
    ("dataset_*.json",),
    ("captions_*.json", "annotations/captions_*.json"),
    ("*videodatainfo*.json",),
    ("*[!a].token.txt", "*.token"),  # This leaves out Flickr8k.lemma.token.txt.
    ("AllVideoDescriptions.txt",),
    ("video_corpus.csv",),
    ("metadata.jsonl", "*/metadata.jsonl"),
    ("metadata.csv", "*/metadata.csv"),
)
_ANY_NAME = ("*.csv", "*.tsv", "*.jsonl", "*.json", "*.txt")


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
    files = _annotation_files(source) if source.is_dir() else [source]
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


def _annotation_files(folder: Path) -> list[Path]:
    """Return the files that hold a folder's captions, or an empty list if they are in sidecars."""
    for patterns in _KNOWN_NAMES:
        if files := _matching(folder, patterns):
            return files
    if has_sidecars(folder):
        return []
    files = _matching(folder, _ANY_NAME[:-1]) or _matching(folder, _ANY_NAME)
    if not files:
        raise DataError(
            f"{folder}: no captions found; add an annotation file, or photo.txt beside each photo.jpg"
        )
    if len(files) > 1 and not all(splits.split_named_by(file.stem) for file in files):
        names = name_some([file.name for file in files])
        raise DataError(f"{folder}: it holds {names}; name the one to read")
    return files


def read_rows(path: Path) -> tuple[str, list[Row]]:
    """Return the name of the file's format, and its rows."""
    text = read_text(path)
    if not text.strip():
        raise DataError(f"{path}: the file is empty")
    name, rows = _detect(text, path)
    return name, list(check_lengths(rows, path))


def _detect(text: str, path: Path) -> tuple[str, Iterator[Row]]:
    lines = [line for _, line in numbered_lines(text[:100_000].lstrip())]
    if _is_jsonl(lines):
        return "jsonl", tables.read_table(tables.jsonl_records(text, path), path)
    if text.lstrip().startswith(("{", "[")) or path.suffix.lower() in (".json", ".jsonl"):
        return _detect_json(parse_json(text, path), path)
    first = next((line for line in lines if not line.startswith("#")), "")[:1000]
    if tables.SENTENCES_HEADING.fullmatch(first):
        return "sentences", tables.read_sentences(text)
    if published.FLICKR_LINE.fullmatch(first):
        return "flickr", published.read_flickr(text, path)
    if published.MSVD_LINE.fullmatch(first):
        return "msvd", published.read_msvd_text(text, path)
    records = tables.csv_records(text, path)
    if records and set(records[0].cells) >= published.MSVD_COLUMNS:
        return "msvd", published.read_msvd_table(records, path)
    return "csv", tables.read_table(records, path)


def _is_jsonl(lines: list[str]) -> bool:
    return len(lines) > 1 and lines[0].startswith("{") and lines[0].endswith("}") and lines[1].startswith("{")


def _detect_json(document: Any, path: Path) -> tuple[str, Iterator[Row]]:
    if isinstance(document, list):
        return "json", tables.read_table(tables.list_records(document, path), path)
    if not isinstance(document, dict):
        raise DataError(f"{path}: expected a JSON object or list")
    if "annotations" in document:
        return "coco", published.read_coco(document, path)
    if "sentences" in document:
        return "msrvtt", published.read_msrvtt(document, path)
    if "images" in document:
        return "karpathy", published.read_karpathy(document, path)
    return "json", tables.read_table(tables.object_records(document, path), path)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))
