"""Text and JSON from users' files, with errors that name the place."""

import json
from pathlib import Path
from typing import Any

from limner.environment import limit
from limner.errors import DataError, first_line


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ending made a line feed."""
    most = limit("LIMNER_MAX_ANNOTATION_MIB", 2048)
    try:
        if path.stat().st_size > most * 2**20:
            raise DataError(
                f"{path}: past the limit of {most} MiB; set LIMNER_MAX_ANNOTATION_MIB to raise it"
            )
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path}: {first_line(error).lower()}") from None
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text.rstrip("\0"):
        raise DataError(f"{path}: not a text file; save annotations as CSV, JSON or JSONL in UTF-8")
    return text.rstrip("\0\x1a").replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, path: Path, first_line_number: int = 1) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line = first_line_number + error.lineno - 1
        raise DataError(f"{path}, line {line}: not valid JSON ({error.msg}, column {error.colno})") from None
    except (RecursionError, ValueError) as error:
        raise DataError(f"{path}: not valid JSON ({first_line(error)})") from None


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank. Only a line feed ends one: captions may hold other separators."""
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def as_id(value: Any) -> str:
    """42, 42.0 and "42" are one id, and so are the two spellings of a path."""
    if type(value) is int:
        return str(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TypeError(f"{value!r:.40} is not an id or a file name")
    return str(value).strip().replace("\\", "/").removeprefix("./")


def as_caption(value: Any) -> str:
    if type(value) is str and value.isascii():  # nearly all are
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, dict | list | bool):
        raise TypeError(f"{value!r:.40} is not a caption")
    # JSON can spell half a surrogate pair, which is no character.
    return str(value).strip().encode(errors="replace").decode()
