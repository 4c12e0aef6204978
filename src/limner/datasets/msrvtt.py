"""MSR-VTT's videodatainfo JSON."""

from collections.abc import Iterator
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id


def read_msrvtt(document: dict[str, Any]) -> Iterator[Row]:
    for video in document.get("videos") or []:
        name = as_id(video["video_id"])
        yield Row(name, name, None, video.get("split"))
    for sentence in document["sentences"]:
        name = as_id(sentence["video_id"])
        yield Row(name, name, as_caption(sentence["caption"]))
