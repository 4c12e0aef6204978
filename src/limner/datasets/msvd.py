"""MSVD: `AllVideoDescriptions.txt`, and the multilingual `video_corpus.csv`."""

import re
from collections.abc import Iterator
from pathlib import Path

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id, numbered_lines
from limner.datasets.tables import Record
from limner.errors import DataError

MSVD_LINE = re.compile(r"([\w-]+_\d+_\d+)(?:\s+(.*))?")
MSVD_COLUMNS = {"videoid", "start", "end", "description"}


def read_msvd_text(text: str, path: Path) -> Iterator[Row]:
    for number, line in numbered_lines(text):
        if line.startswith("#"):  # the original opens with a comment
            continue
        if not (match := MSVD_LINE.fullmatch(line)):
            raise DataError(f"{path}, line {number}: expected a clip's name (video_start_end) and a caption")
        yield Row(match[1], match[1], match[2] or "", place=f"line {number}")


def read_msvd_table(records: list[Record], path: Path) -> Iterator[Row]:
    for record in records:
        if str(record.cells.get("language", "english")).lower() == "english":
            name = "_".join(as_id(record.cells[column]) for column in ("videoid", "start", "end"))
            if not re.fullmatch(r".+_\d+_\d+", name):
                raise DataError(
                    f"{path}, {record.place}: expected a VideoID, and whole seconds as Start and End"
                )
            yield Row(name, name, as_caption(record.cells["description"]), place=record.place)
