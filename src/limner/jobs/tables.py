"""Records as text, JSONL, CSV or COCO results. Each writer yields its output piece by piece."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from limner.datasets.formulas import add_formula_guard
from limner.datasets.locate import coco_number
from limner.jobs.records import Record
from limner.jobs.subtitles import clock
from limner.text import printable

# Control characters other than a tab and a line feed, and the stray bytes of a file name.
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def as_text(records: Iterable[Record], with_paths: bool = True) -> Iterator[str]:
    for record in records:
        if "caption" in record:
            cells = [record["path"]] if with_paths else []
            cells += [clock(record["start"]), clock(record["end"])] if "start" in record else []
            for each in (record, *record.get("alternatives", ())):
                yield "\t".join(map(printable, [*cells, each["caption"]])) + "\n"


def as_jsonl(records: Iterable[Record]) -> Iterator[str]:
    return (json.dumps(record) + "\n" for record in records)


def as_csv(records: Iterable[Record], timed: bool = False) -> Iterator[str]:
    times = ["start", "end"] if timed else []
    columns = ["path", "kind", *times, "caption", "confidence", "model", "error", "skipped"]
    yield ",".join(columns) + "\n"
    for record in records:
        row = io.StringIO()
        # Quoted, so that a spreadsheet that divides at semicolons finds no formula inside a cell.
        writer = csv.writer(row, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(_cell(record.get(column, "")) for column in columns)
        yield row.getvalue()


def as_coco(records: Iterable[Record], root: str = ".") -> Iterator[str]:
    """COCO's results format. A file without a COCO number of its own goes by its path from `root`."""
    used: set[int | str] = set()
    for record in records:
        if "caption" in record:
            path = Path(os.path.relpath(record["path"], root))
            number = coco_number(path.stem)
            image_id = int(number) if number and int(number) not in used else path.as_posix()
            yield (",\n" if used else "[\n") + json.dumps(
                {"image_id": image_id, "caption": record["caption"]}
            )
            used.add(image_id)
    yield "\n]\n" if used else "[]\n"


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return add_formula_guard(_NOT_TEXT.sub(lambda match: printable(match[0]), value))
