"""Detect an annotation file's format by its content, and find the annotation files of a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from limner.datasets import published, tables
from limner.datasets.dataset import Row
from limner.datasets.delimited import SENTENCES_HEADING, csv_records, read_sentences
from limner.datasets.files import check_lengths, numbered_lines, parse_json, read_text
from limner.datasets.sidecars import has_sidecars
from limner.datasets.splits import split_named_by
from limner.errors import DataError
from limner.text import name_some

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


def annotation_files(folder: Path) -> list[Path]:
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
    if len(files) > 1 and not all(split_named_by(file.stem) for file in files):
        raise DataError(
            f"{folder}: it holds {name_some([file.name for file in files])}; name the one to read"
        )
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
    if SENTENCES_HEADING.fullmatch(first):
        return "sentences", read_sentences(text)
    if published.FLICKR_LINE.fullmatch(first):
        return "flickr", published.read_flickr(text, path)
    if published.MSVD_LINE.fullmatch(first):
        return "msvd", published.read_msvd_text(text, path)
    records = csv_records(text, path)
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
