"""COCO captions JSON. Only `annotations`, with `image_id` and `caption`, is required."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id, rows_of_entries


def read_coco(document: dict[str, Any], path: Path) -> Iterator[Row]:
    names: dict[str, str] = {}

    def image_rows(image: dict[str, Any], place: str) -> list[Row]:
        image_id = as_id(image["id"])
        name = as_id(image.get("file_name") or image_id)
        if names.setdefault(image_id, name) != name:
            raise TypeError(f"the id {image_id} is both {names[image_id]}'s and {name}'s")
        return [Row(image_id, name, None, None, place)]

    def annotation_rows(annotation: dict[str, Any], place: str) -> list[Row]:
        image_id = as_id(annotation["image_id"])
        return [Row(image_id, names.get(image_id, image_id), as_caption(annotation["caption"]), None, place)]

    yield from rows_of_entries(document.get("images") or [], "images", path, image_rows)
    yield from rows_of_entries(document["annotations"], "annotations", path, annotation_rows)
