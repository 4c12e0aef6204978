"""Keeps each caption with its picture, and a person's corrections, when a job is run again."""

import logging
import os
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
    before = {key: contents.entries[key] for key in results if key in contents.entries}
    holders = defaultdict(list)
    for key, entry in before.items():
        holders[entry["digest"]].append(key)
    given = {file_key(path): path for path in inputs}
    now = {key: contents.look(key) for key in given if key in results}

    def has_left(key: str) -> bool:
        found = now.get(key)
        return found["digest"] != before[key]["digest"] if found else not os.path.lexists(key)

    # A new path is read only if it may be a file that has left an old one.
    sizes = {entry["size"] for key, entry in before.items() if has_left(key)}
    now |= {key: contents.look(key, sizes) for key in given if sizes and key not in results}
    kept, entries, moved = dict(results), dict(before), set()
    stale = []
    for key, found in now.items():
        if found is None or (key in results and (key not in before or not has_left(key))):
            if found:
                entries[key] = found | {"wrote": before[key]["wrote"] if key in before else ""}
        elif source := next(
            (each for each in holders[found["digest"]] if has_left(each) and each not in moved), None
        ):
            moved.add(source)
            kept[key] = [record | {"path": given[key]} for record in results[source]]
            entries[key] = found | {"wrote": before[source]["wrote"]}
        elif key in results:
            stale.append(key)
    for key in {*stale, *(each for each in moved if not now.get(each))}:
        if key not in moved and words_digest(results[key]) != before[key]["wrote"]:
            log.warning("%s: it has changed, but its caption may be a person's, and stays", given[key])
        else:
            del kept[key], entries[key]
    for key in before.keys() - moved - set(stale):  # Another file's record has taken the place of these.
        if now.get(key) and has_left(key) and words_digest(results[key]) != before[key]["wrote"]:
            log.warning(
                "%s: it is now a file that had another name, but its caption may be a person's, and stays",
                given[key],
            )
            kept[key], entries[key] = results[key], before[key]
    contents.entries = entries
    return kept


def with_csv_corrections(
    results: Results, path: Path, columns: Sequence[str], has_every_row: bool
) -> Results:
    """Return the journal's results with the words that the table now has. A deleted row is done again.

    Raises UsageError for an edit that the next table would lose.
    """

    def refusal(cause: str) -> UsageError:
        return UsageError(
            f"{cause}; undo that, choose another --output, or pass --overwrite to lose the changes"
        )

    try:
        rows = csv_records(read_text(path), path, Columns())
    except DataError as error:
        raise refusal(str(error)) from None
    keys = {file_key(as_cell_text(records[0]["path"]).strip()): key for key, records in results.items()}
    cells_of = defaultdict(list)
    for place, cells in rows:
        if added := [name for name, cell in cells.items() if cell and name not in columns]:
            raise refusal(f"{path}: it has a new column, {added[0]}")
        if (key := keys.get(file_key(as_cell_text(cells.get("path", ""))))) is None:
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
