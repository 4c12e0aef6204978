"""Brings what a job has stored up to date, when it is opened. No other module knows an earlier format.

Format 1 was files of JSON: job.json and journals beside an output, and logs in the cache. Format 2 is SQLite.
A new job goes through the same steps, and so gets today's tables. A later format adds a step, and edits none.
"""

import hashlib
import json
import math
import os
import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import Any

from limner.errors import UsageError
from limner.store.database import flush, transaction

FORMAT_VERSION = 2

_Json = dict[str, Any]

# Format 1 knew the built-in models by these digests. Format 2 knows them by name, so this list is complete.
_RELEASES = (
    {
        "mfeam": "f70abf3f3b0b903a2bd25656441300913ceaae5cf6e4b9369f061c694476a77e",
        "uat": "d4c4e5c8629973e8c35a06a07255dc635b1c91c9ff930025edbf75736b5d9892",
    },
    {
        "mfeam": "78cbc9b63e0bdbce82bf1345e09fa845cac9f8abe973541b8dc54f7223b96606",
        "uat": "5e3b8b00b8a42e4fcb208c3926517f0a16029ea74ee014612373bac5d43579b8",
    },
)
_WORKING_FOLDER = "working folder, from the output's"
_FILES_OF_FORMAT_1 = ("job.json", "journal.jsonl", "segments.jsonl", "contents*.jsonl")


def upgrade_job(database: sqlite3.Connection, folder: Path, output: Path) -> None:
    """Bring the progress in a job's hidden folder up to date. Damage raises sqlite3.DatabaseError."""
    [version] = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{output}: its job's format {version} is newer than this Limner reads; upgrade Limner"
        )
    # While job.json exists the old files are whole, and they count. So a step that was killed is repeated.
    if version < 2 or (folder / "job.json").exists():
        with transaction(database):
            _job_to_format_2(database, folder, output)
        flush(database)
    for pattern in _FILES_OF_FORMAT_1:
        for path in list(folder.glob(pattern)):
            path.unlink()


def upgrade_sidecar_log(database: sqlite3.Connection, cache: Path, job: list[Any]) -> None:
    """Bring the cache's log of sidecars up to date. `job` names a job, and starts with its settings."""
    database.executescript(
        """CREATE TABLE IF NOT EXISTS written (
            place TEXT, name BLOB, stamp INTEGER, size INTEGER, digest TEXT, wrote TEXT,
            PRIMARY KEY (place, name)
        ) WITHOUT ROWID;
        CREATE TABLE IF NOT EXISTS overwritten (job TEXT, path BLOB, PRIMARY KEY (job, path)) WITHOUT ROWID"""
    )
    for log in list(cache.glob("sidecars/*.jsonl")):
        rows = [(log.stem, os.fsencode(each["path"]), *_content(each)) for each in _lines(log, is_cache=True)]
        with transaction(database):
            database.executemany("REPLACE INTO written VALUES (?, ?, ?, ?, ?, ?)", rows)
        log.unlink(missing_ok=True)
    settings, *rest = job
    former = [old for old, new in _built_in_names().items() if new == settings["model"]]
    for model in former or [settings["model"]]:
        log = cache / "jobs" / f"{_sha256(json.dumps([settings | {'model': model}, *rest]))}.jsonl"
        if paths := [os.fsencode(each["path"]) for each in _lines(log, is_cache=True)]:
            name = _sha256(json.dumps(job))[:16]
            with transaction(database):
                database.executemany(
                    "REPLACE INTO overwritten VALUES (?, ?)", [(name, each) for each in paths]
                )
        log.unlink(missing_ok=True)


def _job_to_format_2(database: sqlite3.Connection, folder: Path, output: Path) -> None:
    run = database.execute
    run("CREATE TABLE IF NOT EXISTS job (id INTEGER PRIMARY KEY, state TEXT NOT NULL)")
    run("CREATE TABLE IF NOT EXISTS results (records TEXT, stamp INT, size INT, digest TEXT, wrote TEXT)")
    run("PRAGMA user_version = 2")
    if not (folder / "job.json").exists():
        return
    try:
        state = {"is_rearranged": False} | json.loads((folder / "job.json").read_bytes())
        rows = _results_of_format_1(folder, output, state["settings"])
    except (KeyError, TypeError, ValueError):
        raise sqlite3.DatabaseError("format 1 cannot be read") from None
    state["settings"] = _settings_of_format_2(state["settings"])
    if state["settings"]["format"] == "jsonl":  # It was its own journal, so whatever it holds counts.
        state |= {"digests": [], "is_rearranged": False}
    run("REPLACE INTO job VALUES (1, ?)", [json.dumps(state)])
    run("DELETE FROM results")
    database.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?)", rows)


def _settings_of_format_2(settings: _Json) -> _Json:
    """Name a built-in model. Drop the options that had no effect, since a command may no longer give them."""
    idle = [name for name in ("prefix", "prompt") if not settings.get(name, "").strip()]
    if settings.get("sample"):
        idle.append("beam")
    if settings["format"] in ("vtt", "srt"):
        idle += ["read", "detail", "detail_below", "detail_model"]
    kept = {name: value for name, value in settings.items() if name not in idle}
    return kept | {"model": _built_in_names().get(settings["model"], settings["model"])}


def _built_in_names() -> dict[str, str]:
    """Map each name that format 1 could give to built-in models to the name that they have since."""
    names = {}
    for digests in _RELEASES:
        for models in ("mfeam+uat", "mfeam", "uat"):
            for quality in ("fast", "default", "best"):
                digest = _sha256(" ".join(f"{digests[each]} {quality}" for each in models.split("+")))
                names[f"{models} ({digest[:12]})"] = f"{models} (built-in, {quality} quality)"
    return names


def _results_of_format_1(folder: Path, output: Path, settings: _Json) -> list[tuple[Any, ...]]:
    working = output.parent / settings.get(_WORKING_FOLDER, "")
    is_jsonl = settings["format"] == "jsonl"
    journal = output if is_jsonl else folder / "journal.jsonl"

    def key(path: str, start: Path = working) -> str:
        return os.path.normpath(start / path)

    # A kill may have left the contents that belong to the journal under a name made of its digest.
    digest = hashlib.sha256(journal.read_bytes() if journal.exists() else b"").hexdigest()
    upcoming = folder / f"contents-{digest[:16]}.jsonl"
    log = upcoming if journal.exists() and upcoming.exists() else folder / "contents.jsonl"
    contents = {key(each["path"], output.parent): each for each in _lines(log, is_cache=True)}
    counts = {key(each["path"]): each["count"] for each in _lines(folder / "segments.jsonl")}

    results: dict[str, list[_Json]] = defaultdict(list)
    if is_jsonl:  # The output is read when the job goes on, so each file's number of lines is enough.
        for path in contents | counts:
            is_relative = _WORKING_FOLDER in settings and Path(path).anchor == working.anchor
            name = os.path.relpath(path, working) if is_relative else path
            results[path] = [{"path": name}] * counts.get(path, 1)
    else:
        for record in _lines(journal):
            results[key(record["path"])].append(record)
        last = next(reversed(results), "")
        if last and "start" in results[last][0] and len(results[last]) < counts.get(last, math.inf):
            del results[last]  # A kill cut this video's segments off.
    return [(json.dumps(records), *_content(contents.get(path, {}))) for path, records in results.items()]


def _content(entry: _Json) -> tuple[Any, ...]:
    """Without an entry, which of the words are a person's is not known, so all count as that."""
    return entry.get("stamp"), entry.get("size"), entry.get("digest"), entry.get("wrote", "")


def _lines(path: Path, is_cache: bool = False) -> list[_Json]:
    """Read a log of format 1, whose last line a kill may have torn. A cache may lose any line."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records.append({"path": (record := json.loads(line))["path"]} | record)
        except (KeyError, TypeError, ValueError):
            if line.strip() and number < len(lines) and not is_cache:
                raise
    return records


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
