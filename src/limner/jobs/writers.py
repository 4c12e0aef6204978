"""Format records as text, JSONL, CSV, COCO results, WebVTT or SRT, and write them to a stream."""

import csv
import html
import io
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TextIO

from limner.datasets.locate import coco_number
from limner.datasets.tables import add_formula_guard
from limner.jobs.inputs import relative_path
from limner.jobs.records import Destination, Record, timestamp
from limner.text import printable

# This matches control characters other than tab and line feed, and the undecodable bytes of a file name.
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# SRT has no escapes, and players obey <i>, {\an8} and \N. Full-width forms look alike but are plain text.
_SRT_LOOKALIKES = {ord(mark): ord(mark) + 0xFEE0 for mark in "<>{}\\"}


class Writer(ABC):
    """Formats one document: a header, the text of each record in turn, and a footer."""

    header = ""
    footer = ""

    @abstractmethod
    def format(self, record: Record) -> str:
        """Return the record's text, which is empty if the format has no place for the record."""

    def document(self, records: Iterable[Record]) -> str:
        return self.header + "".join(map(self.format, records)) + self.footer


class TextWriter(Writer):
    def __init__(self, with_paths: bool = True) -> None:
        self._with_paths = with_paths

    def format(self, record: Record) -> str:
        if "caption" not in record:
            return ""
        cells = [record["path"]] if self._with_paths else []
        if "start" in record:
            cells += [timestamp(record["start"]), timestamp(record["end"])]
        captions = [each["caption"] for each in (record, *record.get("alternatives", ()))]
        keywords = [", ".join(record["keywords"])] if "keywords" in record else []
        return "".join("\t".join(map(printable, [*cells, caption, *keywords])) + "\n" for caption in captions)


class JsonlWriter(Writer):
    def format(self, record: Record) -> str:
        return json.dumps(record) + "\n"


class CsvWriter(Writer):
    def __init__(
        self,
        timed: bool = False,
        with_keywords: bool = False,
        with_support: bool = False,
        with_text: bool = False,
        columns: Sequence[str] = (),
    ) -> None:
        times = ["start", "end"] if timed else []
        keywords = ["keywords"] if with_keywords else []
        self.columns = columns or [
            "path",
            "kind",
            *times,
            "caption",
            *keywords,
            "confidence",
            "model",
            "error",
            "skipped",
            *(["support", "form"] if with_support else []),  # Last, for programs that count columns.
            *(["text"] if with_text else []),
        ]
        self.header = ",".join(self.columns) + "\n"

    def format(self, record: Record) -> str:
        row = io.StringIO()
        # Text is quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell.
        writer = csv.writer(row, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        cells = record | {"keywords": ", ".join(record.get("keywords", ()))}
        writer.writerow(_csv_cell(cells.get(column, "")) for column in self.columns)
        return row.getvalue()


class CocoWriter(Writer):
    """Writes COCO's results format. A file without a COCO number of its own is named by its relative path."""

    footer = "[]\n"  # The first caption opens the list, and changes this footer to close it.

    def __init__(self, root: str = ".") -> None:
        self._root = root
        self._used_ids: set[int | str] = set()

    def format(self, record: Record) -> str:
        if "caption" not in record:
            return ""
        path = Path(relative_path(record["path"], self._root))
        number = coco_number(path.stem)
        image_id = int(number) if number and int(number) not in self._used_ids else path.as_posix()
        separator = ",\n" if self._used_ids else "[\n"
        self._used_ids.add(image_id)
        self.footer = "\n]\n"
        return separator + json.dumps({"image_id": image_id, "caption": record["caption"]})


class VttWriter(Writer):
    header = "WEBVTT\n\n"

    def format(self, record: Record) -> str:
        text = html.escape(_cue_text(record), quote=False)
        return f"{_cue_times(record)}\n{text}\n\n" if text else ""


class SrtWriter(Writer):
    _cue_number = 0

    def format(self, record: Record) -> str:
        if not (text := _cue_text(record).translate(_SRT_LOOKALIKES)):
            return ""
        self._cue_number += 1
        return f"{self._cue_number}\n{_cue_times(record).replace('.', ',')}\n{text}\n\n"


class StreamOutput(Destination):
    """Writes records to standard output or another open text file. Such a job cannot be resumed."""

    def __init__(self, stream: TextIO, writer: Writer) -> None:
        self._stream = stream
        self._writer = writer

    def open(self) -> AbstractContextManager[None]:
        print(self._writer.header, end="", file=self._stream, flush=True)
        return nullcontext()

    def add(self, records: list[Record]) -> None:
        print("".join(map(self._writer.format, records)), end="", file=self._stream, flush=True)

    def finish(self) -> None:
        print(self._writer.footer, end="", file=self._stream, flush=True)


def _csv_cell(value: object) -> object:
    return add_formula_guard(as_cell_text(value)) if isinstance(value, str) else value


def as_cell_text(text: str) -> str:
    return _NOT_TEXT.sub(lambda match: printable(match[0]), text)


def _cue_text(record: Record) -> str:
    """Put the caption on one line, because a blank line would end the subtitle's cue."""
    return printable(" ".join(record.get("caption", "").split()))


def _cue_times(record: Record) -> str:
    return f"{timestamp(record['start'])} --> {timestamp(record['end'])}"
