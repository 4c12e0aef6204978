"""Keeps each caption with its picture, and a person's corrections, when a job is run again."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from limner.datasets.files import read_text
from limner.datasets.tables import Columns, csv_records
from limner.errors import DataError, UsageError
from limner.jobs.contents import ContentLog, text_digest
from limner.jobs.inputs import file_key
from limner.jobs.records import Record
from limner.jobs.writers import as_cell_text

log = logging.getLogger(__name__)

Results = dict[str, list[Record]]  # each file's records, by its key
_WORDS = ("caption", "keywords", "text")


def words_digest(records: Sequence[Record]) -> str:
    return text_digest([[record.get(name) for name in _WORDS] for record in records])


def follow_contents(results: Results, inputs: Sequence[str], contents: ContentLog) -> Results:
    """Return the results that still hold, each under the path that now has its content. Update `contents`.

    A job from before contents were recorded is taken at its word.
    """
    given = {file_key(path): path for path in inputs}
    now = {key: found for key in given if key in results and (found := contents.look(key))}
    # Which of such a job's captions are a person's is not known, so all count as that.
    before: dict[str, Record] = {key: found | {"wrote": ""} for key, found in now.items()}
    before |= {key: contents.entries[key] for key in results if key in contents.entries}
    left = {
        key: entry
        for key, entry in before.items()
        if (now[key]["digest"] != entry["digest"] if key in now else not os.path.lexists(key))
    }
    # A new path is read only if it may hold a content that has left an old one.
    sizes = {entry["size"] for entry in left.values()}
    now |= {
        key: found for key in given if sizes and key not in results and (found := contents.look(key, sizes))
    }
    by_a_person = {key for key, entry in left.items() if words_digest(results[key]) != entry["wrote"]}
    arrived = {key: found["digest"] for key, found in now.items() if key in left or key not in results}
    sources = _find_moves(arrived, left, by_a_person)

    dropped = {*sources.values(), *(key for key in left if key in now and key not in by_a_person)}
    for key in sorted((by_a_person & now.keys()) - dropped):
        log.warning("%s: it has changed, but its caption may be a person's, and stays", given[key])
    kept = {key: records for key, records in results.items() if key not in dropped}
    contents.entries = {
        key: before[key] | ({} if key in left else now.get(key, {})) for key in kept if key in before
    }
    for key, source in sources.items():
        kept[key] = [record | {"path": given[key]} for record in results[source]]
        contents.entries[key] = before[source] | now[key]
    return kept


def _find_moves(arrived: dict[str, str], left: dict[str, Record], by_a_person: set[str]) -> dict[str, str]:
    """Return, for the paths at which a digest has arrived, the path that it left."""
    holders = defaultdict(list)
    for key, entry in left.items():
        holders[entry["digest"]].append(key)
    sources = {key: holders[digest].pop() for key, digest in arrived.items() if holders[digest]}
    # A person's caption gives up its place only by moving on itself.
    while blocked := (sources.keys() & by_a_person) - {*sources.values()}:
        sources = {key: source for key, source in sources.items() if key not in blocked}
    return sources


def with_csv_corrections(
    results: Results, path: Path, columns: Sequence[str], has_every_row: bool
) -> Results:
    """Return the journal's results with the words that the table now has. A deleted row is done again.

    Raises UsageError for an edit that the next table would lose.
    """

    def refusal(cause: str) -> UsageError:
        return UsageError(f"{cause}; undo that, choose another --output, or pass --overwrite to start again")

    try:
        rows = csv_records(read_text(path), path, Columns())
    except DataError as error:
        raise refusal(str(error)) from None
    keys = {file_key(as_cell_text(records[0]["path"]).strip()): key for key, records in results.items()}
    keys = {unicodedata.normalize("NFC", name): key for name, key in keys.items()} | keys
    cells_of = defaultdict(list)
    for place, cells in rows:
        if added := [name for name, cell in cells.items() if cell and name not in columns]:
            raise refusal(f"{path}: it has a new column, {added[0]}")
        name = file_key(as_cell_text(cells.get("path", "")))
        if (key := keys.get(name) or keys.get(unicodedata.normalize("NFC", name))) is None:
            raise refusal(f"{path}, {place}: the job has no such file")
        cells_of[key].append(cells)

    corrected = {} if has_every_row else dict(results)
    for key in [key for key in results if key in cells_of]:
        if len(cells_of[key]) != len(results[key]):
            raise refusal(f"{path}: it has gained or lost a row for {results[key][0]['path']}")
        try:
            ordered = sorted(cells_of[key], key=lambda cells: _seconds(cells.get("start") or "0"))
            corrected[key] = list(map(_corrected, results[key], ordered))
        except ValueError:
            raise refusal(f"{path}: a time of {results[key][0]['path']} is no number") from None
    return corrected


def _corrected(record: Record, cells: dict[str, str]) -> Record:
    had = record | {"keywords": ", ".join(record.get("keywords", ()))}
    changes: Record = {
        name: cells[name]
        for name in _WORDS
        if name in cells and cells[name] != as_cell_text(had.get(name, "")).strip()
    }
    if "keywords" in changes:
        changes["keywords"] = [each.strip() for each in changes["keywords"].split(",") if each.strip()]
    changes |= {name: _seconds(cells[name]) for name in ("start", "end") if cells.get(name)}
    # The model's measures, and its reasons for writing nothing, are not about a person's words.
    dropped = ("confidence", "support", "error", "skipped") if "caption" in changes else ()
    return {name: value for name, value in record.items() if name not in dropped} | changes


def _seconds(cell: str) -> float:
    return float(cell.replace(",", "."))  # A spreadsheet may have saved a decimal comma.
