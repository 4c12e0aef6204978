"""COCO captions JSON. Only `annotations`, with `image_id` and `caption`, is required."""

from collections.abc import Iterator
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id


def read_coco(document: dict[str, Any]) -> Iterator[Row]:
    names = {}
    for image in document.get("images") or []:
        image_id = as_id(image["id"])
        names[image_id] = as_id(image.get("file_name") or image_id)
        yield Row(image_id, names[image_id], None)
    for annotation in document["annotations"]:
        image_id = as_id(annotation["image_id"])
        yield Row(image_id, names.get(image_id, image_id), as_caption(annotation["caption"]))
