"""Karpathy's JSON for COCO, Flickr8k and Flickr30k."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id, rows_of_entries


def read_karpathy(document: dict[str, Any], path: Path) -> Iterator[Row]:
    return rows_of_entries(document["images"], "images", path, _image_rows)


def _image_rows(image: dict[str, Any], place: str) -> Iterator[Row]:
    name = as_id(image["filename"])
    media = f"{as_id(image['filepath'])}/{name}" if image.get("filepath") else name
    row = Row(
        as_id(name if image.get("cocoid") is None else image["cocoid"]),
        media,
        None,
        image.get("split"),
        place,
    )
    yield row
    for sentence in image["sentences"]:
        text = sentence["raw"] if "raw" in sentence else " ".join(sentence["tokens"])
        yield Row(row.id, media, as_caption(text), row.split, place)
