"""The token files of Flickr8k and Flickr30k: `name.jpg#0`, a tab, a caption."""

import re
from collections.abc import Iterator
from pathlib import Path

from limner.datasets.dataset import Row
from limner.datasets.files import as_id, numbered_lines
from limner.errors import DataError

FLICKR_LINE = re.compile(r"([^\t]+?\.\w+) *#\d+(?:\s+(.*))?")


def read_flickr(text: str, path: Path) -> Iterator[Row]:
    for number, line in numbered_lines(text):
        if not (match := FLICKR_LINE.fullmatch(line)):
            raise DataError(f"{path}, line {number}: expected name.jpg#0, a tab and a caption")
        name = as_id(match[1])
        yield Row(name, name, match[2] or "", place=f"line {number}")
