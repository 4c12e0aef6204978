"""Detect the format of a dataset's annotation files by content, and gather their rows into a `Dataset`."""

import gc
import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from limner.datasets import packed, published, splits, tables
from limner.datasets.dataset import Dataset, Item, Row
from limner.datasets.discovery import annotation_files
from limner.datasets.files import check_lengths, numbered_lines, parse_json, read_text, refuse_unread_format
from limner.datasets.locate import MediaFinder
from limner.datasets.remarks import REJECTED, warn_of_remarks, without_unread_times
from limner.datasets.sidecars import read_sidecars
from limner.datasets.spans import separate_moments
from limner.datasets.tables import Columns
from limner.errors import DataError, UsageError
from limner.media.moments import Span, fragment
from limner.media.walk import name_key
from limner.text import name_some

log = logging.getLogger(__name__)

_TABLES = ("csv", "json", "jsonl", "parquet", "webdataset")


@dataclass
class _Entry:
    """Holds an item's data while its rows are being gathered."""

    media: str | None
    folder: Path
    splits: list[str] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    has_rejected: bool = False
    span: Span | None = None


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
    source: str | os.PathLike[str],
    *,
    find_media: bool = True,
    allow_leaks: bool = False,
    media_column: str | None = None,
    caption_column: str | None = None,
    moments: bool = True,
) -> Dataset:
    """Read an annotation file or a folder of any supported format.

    Args:
        source: An annotation file, or a folder with annotations or sidecars.
        find_media: Whether to look for each item's file. Scoring needs none, and can skip the search.
        allow_leaks: Whether an item may be in two splits. If so it counts for the first, and is listed in
            `in_several_splits`. Otherwise it is an error.
        media_column: The column of a table that names the files, if it has an unusual name.
        caption_column: The same for the captions.
        moments: Whether a caption with a start and an end describes only that part of its video.
    """
    source = Path(source).expanduser()
    format_name = "sidecars"
    rows_by_file = {}
    for file in annotation_files(source) if source.is_dir() else [source]:
        format_name, rows = read_rows(file, Columns(media_column, caption_column))
        if moments:
            rows = separate_moments(without_unread_times(rows))
        else:
            rows = [row._replace(span=None) for row in rows]
        rows_by_file[file] = _apply_file_location(rows, format_name, file, source)
    entries: dict[str, _Entry] = {}
    if not rows_by_file:
        _gather(entries, read_sidecars(source), source, source, allow_leaks)
    for file, rows in _separate_shared_ids(rows_by_file, source).items():
        _gather(entries, rows, file.parent, file, allow_leaks)
    if not any(any(entry.captions) for entry in entries.values()):
        raise DataError(f"{source}: it holds no captions")

    has_splits = any(entry.splits for entry in entries.values())
    paths = _find_media(entries) if find_media else {}
    items = [
        Item(
            id=item_id,
            captions=tuple(filter(None, entry.captions)),
            split=next(iter(entry.splits), splits.UNASSIGNED)
            if has_splits
            else _hashed_split(item_id, entry),
            media=entry.media,
            path=paths.get(item_id),
            span=entry.span,
        )
        for item_id, entry in entries.items()
    ]
    empty = [
        name for name, entry in entries.items() if any(entry.captions) for text in entry.captions if not text
    ]
    uncaptioned = tuple(item.media or item.id for item in items if not item.captions)
    captioned = tuple(item for item in items if item.captions)
    leaks = tuple((name, tuple(entry.splits)) for name, entry in entries.items() if len(entry.splits) > 1)
    rejected = tuple(item for item in items if not item.captions and entries[item.id].has_rejected)
    splits.warn_of_unknown_splits((item.split for item in captioned), source)
    return Dataset(source, format_name, captioned, uncaptioned, tuple(empty), has_splits, leaks, rejected)


def check_columns(dataset: Dataset | None, media_column: str | None, caption_column: str | None) -> None:
    """Raise UsageError if a column was named, and no table was read."""
    if (media_column or caption_column) and not (dataset and dataset.format in _TABLES):
        flag = "--media-column" if media_column else "--caption-column"
        found = f"{dataset.source} is read as {dataset.format}" if dataset else "there are no --references"
        raise UsageError(f"{flag} is for tables, and {found}; leave it out")


def _hashed_split(item_id: str, entry: _Entry) -> str:
    """The moments of one video stay in one split."""
    return splits.hashed_split(item_id.removesuffix(fragment(entry.span)))


def _find_media(entries: dict[str, _Entry]) -> dict[str, Path]:
    """Return the file of each id whose media is found."""
    by_folder: dict[Path, dict[str, str]] = defaultdict(dict)
    for item_id, entry in entries.items():
        if entry.media:
            by_folder[entry.folder][item_id] = entry.media
    paths: dict[str, Path] = {}
    for folder, names in by_folder.items():
        found = MediaFinder(folder).find_all(names.values())
        paths |= {item_id: found[name] for item_id, name in names.items() if name in found}
    return paths


def _separate_shared_ids(rows_by_file: dict[Path, list[Row]], source: Path) -> dict[Path, list[Row]]:
    """Add the file's name to an id that several media files share, so that their captions stay apart."""
    media_of: dict[str, str] = {}
    shared = set()
    for rows in rows_by_file.values():
        for row in rows:
            if row.media and row.media != row.id:
                first = media_of.setdefault(row.id, row.media)
                if first != row.media and name_key(first) != name_key(row.media):
                    shared.add(row.id)
    if not shared:
        return rows_by_file
    log.warning(
        "%s: one id is given to different files, which are kept as different items: %s; give each its own",
        source,
        name_some(sorted(shared)),
    )
    return {
        file: [row._replace(id=f"{row.id} ({row.media})") if row.id in shared else row for row in rows]
        for file, rows in rows_by_file.items()
    }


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
    return [Row(prefix + row.id, row.media, row.caption, row.split or split, *row[4:]) for row in rows]


def _gather(entries: dict[str, _Entry], rows: list[Row], folder: Path, file: Path, allow_leaks: bool) -> None:
    spellings: dict[str, str] = {}
    for row in rows:
        item_id = row.id
        if not item_id.isascii():  # macOS stores accents separately, so one name can have two spellings.
            item_id = spellings.setdefault(unicodedata.normalize("NFC", item_id), item_id)
        entry = entries.get(item_id) or entries.setdefault(item_id, _Entry(row.media, folder))
        if row.split and (split := splits.standard_split(row.split)) and split not in entry.splits:
            if entry.splits and not allow_leaks:
                raise DataError(
                    f"{file}, {row.place}: {row.id} is in both {entry.splits[0]} and {split}; "
                    "keep it in one split (limner inspect lists every such item)"
                )
            entry.splits.append(split)
        if row.caption is not None:
            entry.captions.append(row.caption)
            entry.span = row.span
        elif row.remark == REJECTED:
            entry.has_rejected = True


def read_rows(path: Path, columns: Columns | None = None) -> tuple[str, list[Row]]:
    """Return the name of the file's format, and its rows."""
    refuse_unread_format(path)
    columns = columns or Columns()
    if path.suffix.lower() == ".parquet":
        name, detected = "parquet", packed.read_parquet(path, columns)
    elif path.suffix.lower() == ".tar":
        name, detected = "webdataset", packed.read_shard(path, columns)
    elif (text := read_text(path)).strip():
        name, detected = _detect(text, path, columns)
    else:
        raise DataError(f"{path}: the file is empty")
    rows = list(check_lengths(detected, path))
    warn_of_remarks(rows, path)
    return name, rows


def _detect(text: str, path: Path, columns: Columns) -> tuple[str, Iterator[Row]]:
    lines = [line for _, line in numbered_lines(text[:100_000].lstrip())]
    if _is_jsonl(lines):
        return "jsonl", tables.read_table(tables.jsonl_records(text, path), path, columns)
    if text.lstrip().startswith(("{", "[")) or path.suffix.lower() in (".json", ".jsonl"):
        return _detect_json(parse_json(text, path), path, columns)
    first = next((line for line in lines if not line.startswith("#")), "")[:1000]
    if tables.SENTENCES_HEADING.fullmatch(first):
        return "sentences", tables.read_sentences(text)
    if published.FLICKR_LINE.fullmatch(first):
        return "flickr", published.read_flickr(text, path)
    if published.MSVD_LINE.fullmatch(first):
        return "msvd", published.read_msvd_text(text, path)
    records = tables.csv_records(text, path, columns)
    if records and not columns and set(records[0].cells) >= published.MSVD_COLUMNS:
        return "msvd", published.read_msvd_table(records, path)
    return "csv", tables.read_table(records, path, columns)


def _is_jsonl(lines: list[str]) -> bool:
    return len(lines) > 1 and lines[0].startswith("{") and lines[0].endswith("}") and lines[1].startswith("{")


def _detect_json(document: Any, path: Path, columns: Columns) -> tuple[str, Iterator[Row]]:
    if isinstance(document, list):
        return "json", tables.read_table(tables.list_records(document, path), path, columns)
    if not isinstance(document, dict):
        raise DataError(f"{path}: expected a JSON object or list")
    if isinstance(document.get("database"), dict):
        return "json", published.read_youcook(document["database"], path)
    if any(isinstance(document.get(key), list) for key in ("messages", "conversations")):
        return "json", tables.read_table(tables.list_records([document], path), path, columns)
    if "annotations" in document:
        return "coco", published.read_coco(document, path)
    if "sentences" in document:
        return "msrvtt", published.read_msrvtt(document, path)
    if "images" in document:
        return "karpathy", published.read_karpathy(document, path)
    return "json", tables.read_table(tables.object_records(document, path, columns), path, columns)
