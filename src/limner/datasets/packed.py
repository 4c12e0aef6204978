"""Read Parquet tables and WebDataset shards. Media that is packed inside them is unpacked into the cache."""

import hashlib
import io
import json
import logging
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import column_key, decode_text
from limner.datasets.sidecars import caption_rows
from limner.datasets.tables import Columns, Record, read_table
from limner.environment import cache_folder
from limner.errors import DataError, first_line, install_hint
from limner.media.walk import is_media_name
from limner.store.files import write_atomically

log = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 64  # Each may hold a picture.


def read_parquet(path: Path, columns: Columns) -> Iterator[Row]:
    """Read a table whose media is named in a column, or is held in one as Hugging Face's datasets do."""
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise DataError(f"{path}: Parquet needs pyarrow: {install_hint('parquet')}") from None
    records, unpacked = [], {}
    try:
        with parquet.ParquetFile(path) as table:
            entries = (entry for batch in table.iter_batches(_ROWS_AT_A_TIME) for entry in batch.to_pylist())
            for number, entry in enumerate(entries, 1):
                cells = {column_key(name): _without_nan(value) for name, value in entry.items()}
                if file := _unpack_cell(cells, columns, f"{path.stem}-{number}"):
                    unpacked[f"row {number}"] = file
                records.append(Record(f"row {number}", cells))
    except (ArrowException, OSError, OverflowError, ValueError) as error:
        raise DataError(f"{path}: it cannot be read as Parquet ({first_line(error)})") from None
    for row in read_table(records, path, columns):
        yield row._replace(media=unpacked.get(row.place, row.media))


def _without_nan(value: Any) -> Any:
    """pandas stores a missing value as NaN, the one value that is unequal to itself."""
    return value if value == value else None


def _unpack_cell(cells: dict[str, Any], columns: Columns, default_name: str) -> str | None:
    """Put a file's name in place of its bytes. Returns where the first file, or the chosen one, now is."""
    for column in [column_key(columns.media)] if columns.media else list(cells):
        value = cells.get(column)
        held = {"bytes": value} if isinstance(value, bytes) else value
        if isinstance(held, dict) and "bytes" in held:
            name = cells[column] = held.get("path") or default_name
            cells.setdefault("filename", name)
            return _unpack(held["bytes"], name) if held["bytes"] else None
    return None


def read_shard(path: Path, columns: Columns) -> Iterator[Row]:
    """Read a tar file in which 0.jpg has its caption in 0.txt, or under a key of 0.json."""
    samples: dict[str, dict[str, tarfile.TarInfo]] = defaultdict(dict)
    try:
        with tarfile.open(path, "r:") as shard:
            for member in shard:
                name = PurePosixPath(member.name)
                if member.isfile() and not member.issparse() and not name.name.startswith("."):
                    stem, _, extension = name.name.partition(".")
                    samples[str(name.with_name(stem))][extension.lower()] = member
            for key, members in samples.items():
                yield from _sample_rows(shard, key, members, path, columns)
    except (tarfile.TarError, OSError, EOFError) as error:
        raise DataError(f"{path}: it cannot be read as a tar file ({first_line(error)})") from None


def _sample_rows(
    shard: tarfile.TarFile, key: str, members: dict[str, tarfile.TarInfo], path: Path, columns: Columns
) -> Iterator[Row]:
    def read(extension: str) -> bytes:
        return (shard.extractfile(members[extension]) or io.BytesIO()).read()

    # The shortest extension is the picture's own, where a mask is 0.mask.png.
    extension = min((each for each in members if is_media_name(f".{each}")), key=len, default=None)
    name = f"{key}.{extension}" if extension else key
    media = _unpack(read(extension), name) if extension else name
    rows = [Row(name, name, None, None, key)] if extension else []
    if not columns.caption and (text := next((each for each in ("txt", "caption") if each in members), None)):
        rows += caption_rows(name, decode_text(read(text), path / members[text].name), path)
    elif "json" in members:
        try:
            cells = {column_key(column): value for column, value in json.loads(read("json")).items()}
        except (ValueError, RecursionError, AttributeError):
            raise DataError(f"{path}, {key}.json: not a JSON object") from None
        record = Record(f"{key}.json", cells | {"filename": name})
        rows += read_table([record], path, Columns(caption=columns.caption))
    return (row._replace(media=media) for row in rows)


def _unpack(content: bytes, name: str) -> str:
    """Store a file by its content, so that no name in an archive decides where anything is written."""
    digest = hashlib.sha256(content).hexdigest()
    harmless = re.sub(r"[^\w.-]", "_", name.rpartition("/")[2][-60:].lstrip("."))
    file = cache_folder() / "unpacked" / digest[:2] / digest[2:24] / (harmless or "media")
    if not file.is_file():
        write_atomically(file, content, is_private=True)
    return file.absolute().as_posix()
