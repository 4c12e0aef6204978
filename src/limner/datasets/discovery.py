"""Choose the annotation files to read in a folder."""

import re
from pathlib import Path

from limner.datasets.files import UNREAD_FORMATS, refuse_unread_format
from limner.datasets.locate import ANNOTATION_FOLDERS
from limner.datasets.sidecars import has_sidecars
from limner.datasets.splits import split_named_by
from limner.errors import DataError
from limner.text import name_some

_KARPATHY = ("dataset_*.json",)
_FLICKR = ("*[!a].token.txt", "*.token")  # This leaves out Flickr8k.lemma.token.txt.
# These are the file names of published datasets, best first. Files that match one line are read together.
_KNOWN_NAMES = (
    _KARPATHY,
    ("captions_*.json", "annotations/captions_*.json"),
    ("*videodatainfo*.json",),
    _FLICKR,
    ("AllVideoDescriptions.txt",),
    ("video_corpus.csv",),
    ("metadata.jsonl", "*/metadata.jsonl"),
    ("metadata.csv", "*/metadata.csv"),
    ("metadata.parquet", "*/metadata.parquet"),
)
_TABLE_NAMES = ("*.csv", "*.tsv", "*.jsonl", "*.json")
_NOT_ANNOTATIONS = ("readme", "license", "licence")


def annotation_files(folder: Path) -> list[Path]:
    """Return the files that hold a folder's captions, or an empty list if they are in sidecars."""
    if files := _published_files(folder):
        return files
    if has_sidecars(folder):
        return []
    # img2dataset writes 00000_stats.json beside each shard.
    files = [file for file in _matching(folder, _TABLE_NAMES) if not file.name.endswith("_stats.json")] or [
        file for file in _matching(folder, ("*.txt",)) if not file.name.lower().startswith(_NOT_ANNOTATIONS)
    ]
    if len(files) > 1 and not all(split_named_by(file.stem) for file in files):
        raise _name_one(folder, files)
    if files:
        return files
    for child in sorted(folder.glob("*/")):
        if child.name.lower() in ANNOTATION_FOLDERS and (files := _published_files(child)):
            return files
    for suffix in (".tar", ".parquet"):
        if files := _matching(folder, (f"*{suffix}", f"*/*{suffix}")):
            if len({_shard_name(file) for file in files}) > 1:
                raise _name_one(folder, files)
            return files
    unread = tuple(f"{depth}*{suffix}" for depth in ("", "*/") for suffix in UNREAD_FORMATS)
    for file in _matching(folder, unread):
        refuse_unread_format(file)
    raise DataError(
        f"{folder}: no captions found; add an annotation file, or photo.txt beside each photo.jpg"
    )


def _published_files(folder: Path) -> list[Path]:
    for patterns in _KNOWN_NAMES:
        if files := _matching(folder, patterns):
            # Each of these files is a whole dataset, unless its name marks it as a split or a numbered part.
            if patterns in (_KARPATHY, _FLICKR) and len(set(map(_dataset_name, files))) > 1:
                raise _name_one(folder, files)
            _refuse_two_coco_editions(folder, files)
            return files
    return []


def _dataset_name(file: Path) -> tuple[str, ...]:
    words = re.findall(r"[a-z0-9]+", file.name.lower())
    return tuple(word.rstrip("0123456789") for word in words if not split_named_by(word))


def _shard_name(file: Path) -> tuple[str, ...]:
    """Return what the shards of one dataset share: their name, less splits and numbers."""
    return tuple(filter(None, _dataset_name(file.with_stem(re.sub(r"-of-\d+.*", "", file.stem) or "0"))))


def _refuse_two_coco_editions(folder: Path, files: list[Path]) -> None:
    parts = {file.stem.removeprefix("captions_") for file in files}
    editions = [parts & {f"train{year}", f"val{year}"} for year in (2014, 2017)]
    if all(editions) and editions != [{"train2014"}, {"val2017"}]:  # Only those two share no picture.
        raise DataError(
            f"{folder}: it holds the captions of both COCO 2014 and COCO 2017, which split the same pictures "
            f"differently; name one file, such as {files[-1]}, or move one year's files to another folder"
        )


def _name_one(folder: Path, files: list[Path]) -> DataError:
    return DataError(f"{folder}: it holds {name_some([file.name for file in files])}; name the one to read")


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))
