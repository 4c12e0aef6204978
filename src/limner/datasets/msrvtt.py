"""MSR-VTT's videodatainfo JSON."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id, rows_of_entries


def read_msrvtt(document: dict[str, Any], path: Path) -> Iterator[Row]:
    yield from rows_of_entries(document.get("videos") or [], "videos", path, _video_rows)
    yield from rows_of_entries(document["sentences"], "sentences", path, _sentence_rows)


def _video_rows(video: dict[str, Any], place: str) -> Iterator[Row]:
    name = as_id(video["video_id"])
    yield Row(name, name, None, video.get("split"), place)


def _sentence_rows(sentence: dict[str, Any], place: str) -> Iterator[Row]:
    name = as_id(sentence["video_id"])
    yield Row(name, name, as_caption(sentence["caption"]), None, place)
