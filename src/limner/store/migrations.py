"""Numbered steps that bring a stored model, run, library or job up to date. Other code knows only today's.

Step N turns format N - 1 into format N, so the highest number is today's format. To change a format, add a
step or, if the highest has not been released, extend that one. A released step is never edited.
"""

import hashlib
import json
import math
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from limner.store.database import flush, transaction

Json = dict[str, Any]

# The built-in models of c1113e7 and 9648fb2. Later runs and jobs record a name instead, so none is added.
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


def latest(steps: Mapping[int, object]) -> int:
    return max(steps, default=1)


# Models. Nothing is written to their folders; docs/reference/model-folder.md says why.


def _model_2(config: Json) -> None:
    if isinstance(model := config.get("model"), dict) and model.get("architecture") == "uat":
        model.setdefault("step_encoding", "sinusoids")


def _model_3(config: Json) -> None:
    """It adds the grid beside the pooled embedding, phrases and the reviewer. Each is off by default."""


MODEL_STEPS: dict[int, Callable[[Json], None]] = {2: _model_2, 3: _model_3}

# Format 1 named a tuned backbone's weights as transformers did inside. These give the published names.
_WEIGHT_NAMES = {
    r"tower\.vision_model\.": "tower.",
    r"tower\.layers\.(\d+)\.attention\.q_proj": r"tower.layers.\1.attention.attention.query",
    r"tower\.layers\.(\d+)\.attention\.k_proj": r"tower.layers.\1.attention.attention.key",
    r"tower\.layers\.(\d+)\.attention\.v_proj": r"tower.layers.\1.attention.attention.value",
    r"tower\.layers\.(\d+)\.attention\.o_proj": r"tower.layers.\1.attention.output.dense",
    r"tower\.layers\.(\d+)\.mlp\.fc1": r"tower.layers.\1.intermediate.dense",
    r"tower\.layers\.(\d+)\.mlp\.fc2": r"tower.layers.\1.output.dense",
    r"tower\.layers\.(?=\d+\.(attention|intermediate|output|layernorm_))": "tower.encoder.layer.",
}


def migrate_config(config: Json, version: int) -> None:
    """Bring the content of a config.json up to date.

    The step of its own version runs too, because a format may gain keys. So a step must only fill gaps.
    """
    for number in range(max(version, 2), latest(MODEL_STEPS) + 1):
        MODEL_STEPS[number](config)


def migrate_weight_name(name: str) -> str:
    """Return today's name for a weight of a model or a run. Today's names stay as they are."""
    for pattern, replacement in _WEIGHT_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def migrate_decoder(session: Any, vocabulary: int) -> Callable[[Json], list[np.ndarray]]:
    """Return a function that runs a decoder graph's ONNX Runtime session, and gives today's outputs."""
    if session.get_outputs()[-1].name == "log_probabilities":
        return lambda inputs: session.run(None, inputs)

    def run(inputs: Json) -> list[np.ndarray]:
        # An export of format 1 gives only its `count` likeliest tokens, so it is asked for all.
        scores, ids, *cache = session.run(None, inputs | {"count": np.array([vocabulary], np.int64)})
        return [scores, ids, *cache, np.take_along_axis(scores, ids.argsort(), 1)]

    return run


# Runs. A step changes the header of state.safetensors in memory, and the run's next save writes it.

_BUILT_IN_BY_DIGEST = {digest[:12]: name for each in _RELEASES for name, digest in each.items()}


def _run_2(header: Json) -> None:
    """Add the keys that the first release lacked, and the run's `Origin` as far as its identity tells it."""
    identity: Json = {"model.concepts": 0, "data.swaps": 0.0, "data.score_in_style": False}
    identity |= {"decoding.check": False, "train.keep_init": False}
    if header["identity"]["model.architecture"] == "uat":
        identity |= {"model.step_encoding": "sinusoids", "model.channel_residual": False}
    header["identity"] = identity = identity | header["identity"]
    is_of_first_release = identity.pop("built-ins", 1) == 1
    # Only a recipe's keys have dots. "train.batch_size * train.accumulate * processes" gives its first word.
    keys = {key.split()[0]: value for key, value in identity.items() if "." in key}
    header["origin"] = {
        "recipe": None,
        "keys": keys,
        "model": _BUILT_IN_BY_DIGEST.get(identity["initial weights"]),
        "moments": not is_of_first_release,
    }


RUN_STEPS: dict[int, Callable[[Json], None]] = {2: _run_2}


def migrate_run(header: Json) -> None:
    """Bring a run's header up to date."""
    for number in range(header["version"] + 1, latest(RUN_STEPS) + 1):
        RUN_STEPS[number](header)


# Libraries. A step runs inside a transaction, so it must not call `executescript`, which commits.

LIBRARY_STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {}


@contextmanager
def migrated_library(database: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Yield the library in today's format: itself or, if it is read-only, a copy in memory."""
    try:
        _take_steps(database, LIBRARY_STEPS)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
            raise
    else:
        yield database
        return
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
        database.backup(copy)
        _take_steps(copy, LIBRARY_STEPS)
        copy.execute("PRAGMA query_only = ON")  # A write must fail as it would on the file, and not vanish.
        yield copy


def _take_steps(database: sqlite3.Connection, steps: Mapping[int, Callable[..., None]], *more: Path) -> None:
    def steps_left() -> list[int]:
        [version] = database.execute("PRAGMA user_version").fetchone()
        return sorted(number for number in steps if number > version)

    if steps_left():
        with transaction(database):
            for number in steps_left():  # Another process may have taken them while this one waited.
                steps[number](database, *more)
                database.execute(f"PRAGMA user_version = {number}")


# Jobs. Format 1 was JSON: job.json and journals beside an output, and logs in the cache. Format 2 is SQLite.
# A new job takes the same steps, and so gets today's tables.

_WORKING_FOLDER = "working folder, from the output's"


def _job_2(database: sqlite3.Connection, folder: Path, output: Path) -> None:
    run = database.execute
    for table in ("job", "results"):
        run(f"DROP TABLE IF EXISTS {table}")
    run("CREATE TABLE job (id INTEGER PRIMARY KEY, state TEXT)")
    run("CREATE TABLE results (records TEXT, stamp INTEGER, size INTEGER, digest TEXT, wrote TEXT)")
    if not (folder / "job.json").exists():
        return
    try:
        state = json.loads((folder / "job.json").read_bytes())
        rows = _results_2(folder, output, state)
        state["settings"] = _settings_2(state["settings"])
    except (KeyError, TypeError, ValueError):
        raise sqlite3.DatabaseError("format 1 cannot be read") from None
    if state["settings"]["format"] == "jsonl":  # It was its own journal, so whatever it holds counts.
        state |= {"digests": [], "is_rearranged": False}
    run("INSERT INTO job VALUES (1, ?)", [json.dumps(state)])
    database.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?)", rows)


JOB_STEPS: dict[int, Callable[[sqlite3.Connection, Path, Path], None]] = {2: _job_2}


def migrate_job(database: sqlite3.Connection, folder: Path, output: Path) -> None:
    """Bring the progress in a job's hidden folder up to date. Damage raises sqlite3.DatabaseError."""
    if (folder / "job.json").exists():  # It is deleted first, so until then the old files are whole.
        database.execute("PRAGMA user_version = 1")
    _take_steps(database, JOB_STEPS, folder, output)
    flush(database)
    for pattern in ("job.json", "journal.jsonl", "segments.jsonl", "contents*.jsonl"):
        for path in list(folder.glob(pattern)):
            path.unlink()


def migrate_sidecar_log(database: sqlite3.Connection, cache: Path, job: list[Any]) -> None:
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


def _settings_2(settings: Json) -> Json:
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


def _results_2(folder: Path, output: Path, state: Json) -> list[tuple[Any, ...]]:
    settings = state["settings"]
    working = output.parent / settings.get(_WORKING_FOLDER, "")
    is_jsonl = settings["format"] == "jsonl"
    journal = output if is_jsonl else folder / "journal.jsonl"

    def key(path: str, start: Path = working) -> str:
        return os.path.normpath(start / path)

    # A kill may have left the contents that belong to the journal under a name made of its digest.
    digest = hashlib.sha256(journal.read_bytes() if journal.exists() else b"").hexdigest()
    upcoming = folder / f"contents-{digest[:16]}.jsonl"
    log = upcoming if journal.exists() and upcoming.exists() else folder / "contents.jsonl"
    is_half_begun = state.get("is_rearranged") and log != upcoming and any(folder.glob("contents-*.jsonl"))
    if is_half_begun and settings["format"] == "csv" and None not in state["digests"]:
        # The table was marked as read before the journal took its corrections, so it is read again.
        state |= {"digests": [], "is_rearranged": False}
    contents = {key(each["path"], output.parent): each for each in _lines(log, is_cache=True)}
    counts = {key(each["path"]): each["count"] for each in _lines(folder / "segments.jsonl")}

    results: dict[str, list[Json]] = defaultdict(list)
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


def _content(entry: Json) -> tuple[Any, ...]:
    """Without an entry, which of the words are a person's is not known, so all count as that."""
    return entry.get("stamp"), entry.get("size"), entry.get("digest"), entry.get("wrote", "")


def _lines(path: Path, is_cache: bool = False) -> list[Json]:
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
