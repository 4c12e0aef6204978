"""Read text and JSON from users' files, with errors that say where the problem is."""

import codecs
import json
import logging
import re
import stat
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.environment import limit
from limner.errors import DataError, first_line

log = logging.getLogger(__name__)

# pandas writes a missing value as NaN, which must not become the caption "nan".
_JSON = json.JSONDecoder(strict=False, parse_constant=lambda name: None)

# These formats hold annotations that Limner does not read. Each suffix has a name and a remedy.
UNREAD_FORMATS = {
    ".arrow": ("an Arrow table", "save its file names and captions as JSONL or CSV"),
    ".xlsx": ("an Excel workbook", "save the sheet as CSV"),
}


def refuse_unread_format(path: Path) -> None:
    if known := UNREAD_FORMATS.get(path.suffix.lower()):
        name, remedy = known
        raise DataError(f"{path}: {name}, which Limner does not read; {remedy}")


def read_text(path: Path) -> str:
    """Read a file in UTF-8, UTF-16 or Windows-1252, and turn every line ending into a line feed."""
    mib = limit("LIMNER_MAX_ANNOTATION_MIB", 2048)
    try:
        status = path.stat()
        if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
            raise DataError(f"{path}: a device, not a file; name an annotation file")
        if status.st_size > mib * 2**20:
            raise DataError(f"{path}: past the limit of {mib} MiB; set LIMNER_MAX_ANNOTATION_MIB to raise it")
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path}: {first_line(error).lower()}") from None
    return decode_text(content, path)


def decode_text(content: bytes, path: Path) -> str:
    if content in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""  # UnicodeDammit would warn that it could not decode it.
    from bs4 import UnicodeDammit  # It is slow to import, and one photo's caption reads no text.

    # The first that fits is taken, since statistical detectors misread short texts. Any bytes fit the last.
    decoded = UnicodeDammit(content, user_encodings=[json.detect_encoding(content), "cp1252", "latin-1"])
    text = decoded.unicode_markup or ""
    if "\0" in text.rstrip("\0"):
        raise DataError(f"{path}: not a text file; save annotations as CSV, JSON or JSONL in UTF-8")
    if decoded.original_encoding in ("cp1252", "latin-1"):
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        log.warning("%s, line %d: not UTF-8, so the file is read as Windows-1252", path, line)
    return text.rstrip("\0\x1a").replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, path: Path, first_line_number: int = 1) -> Any:
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        line = first_line_number + error.lineno - 1
        raise DataError(f"{path}, line {line}: not valid JSON ({error.msg}, column {error.colno})") from None
    except (RecursionError, ValueError) as error:
        raise DataError(f"{path}: not valid JSON ({first_line(error)})") from None


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """Number the lines that are not blank. Only a line feed ends one, as captions may hold other breaks."""
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def check_lengths(rows: Iterable[Row], path: Path) -> Iterator[Row]:
    max_length = longest_caption()
    for row in rows:
        if row.caption and len(row.caption) > max_length:
            raise caption_too_long(f"{path}, {row.place}")
        yield row


def longest_caption() -> int:
    return limit("LIMNER_MAX_CAPTION_CHARACTERS", 10_000)


def caption_too_long(place: str) -> DataError:
    return DataError(
        f"{place}: a caption is past the limit of {longest_caption():,} characters; "
        "set LIMNER_MAX_CAPTION_CHARACTERS to raise it"
    )


@lru_cache(maxsize=256)
def column_key(name: str) -> str:
    """Normalise a column's name, so that File Name and file_name are equal."""
    return re.sub(r"[\W_]", "", name.lower())


def as_id(value: Any) -> str:
    """Normalise an id, so that 42, 42.0 and "42" are equal, as are paths with either kind of slash."""
    if type(value) is int:
        return str(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TypeError(f"{value!r:.40} is not an id or a file name")
    text = str(value).strip().replace("\\", "/").removeprefix("./")
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def as_caption(value: Any) -> str:
    if type(value) is str and value.isascii():  # This is a fast path for nearly all captions.
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, dict | list | bool):
        raise TypeError(f"{value!r:.40} is not a caption")
    # JSON can hold half of a surrogate pair, which cannot be encoded later, so it is replaced here.
    return str(value).strip().encode(errors="replace").decode()
