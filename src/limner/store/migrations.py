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
import time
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


# Models. Nothing is written to their folders, since jobs and runs know a model by a digest of its files.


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
# A new library starts as an empty one of format 1, and takes the same steps.

LIBRARY_1 = """
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS contents (
    id INTEGER PRIMARY KEY, digest TEXT UNIQUE NOT NULL, replaces INTEGER REFERENCES contents,
    kind TEXT, taken TEXT, text TEXT, was_read INTEGER NOT NULL DEFAULT 0,
    encoder TEXT, model TEXT, error TEXT
);
CREATE INDEX IF NOT EXISTS stale_contents ON contents (id) WHERE encoder = '';
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE NOT NULL,
    content INTEGER NOT NULL REFERENCES contents,
    stamp INTEGER NOT NULL, sidecars INTEGER NOT NULL, device TEXT NOT NULL, description TEXT
);
CREATE INDEX IF NOT EXISTS files_by_content ON files (content);
CREATE TABLE IF NOT EXISTS moments (
    id INTEGER PRIMARY KEY AUTOINCREMENT, content INTEGER NOT NULL REFERENCES contents,
    start REAL NOT NULL, "end" REAL NOT NULL, caption TEXT NOT NULL, keywords TEXT NOT NULL,
    support REAL, form TEXT
);
CREATE INDEX IF NOT EXISTS moments_by_content ON moments (content, start);
CREATE TABLE IF NOT EXISTS embeddings (moment INTEGER PRIMARY KEY REFERENCES moments, vector BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS corrections (
    content INTEGER NOT NULL REFERENCES contents, time REAL NOT NULL, caption TEXT NOT NULL,
    PRIMARY KEY (content, time)
)
"""
_WORDS = """fts5 (text, tokenize = "porter unicode61 remove_diacritics 0 categories 'L* N* Co M*'")"""
_LIBRARY_2 = f"""
DROP TABLE IF EXISTS words;
DROP INDEX IF EXISTS wholes_by_support;
ALTER TABLE corrections RENAME TO corrections_1;
ALTER TABLE contents ADD COLUMN shutter TEXT NOT NULL DEFAULT '';
CREATE INDEX successors ON contents (replaces) WHERE replaces IS NOT NULL;
ALTER TABLE files ADD COLUMN facts TEXT NOT NULL DEFAULT '{{}}';
ALTER TABLE moments ADD COLUMN usable REAL;
ALTER TABLE moments ADD COLUMN own_keywords TEXT;
ALTER TABLE moments ADD COLUMN revision INTEGER;
ALTER TABLE moments ADD COLUMN version INTEGER;
CREATE INDEX untagged ON moments (id) WHERE own_keywords IS NULL;
CREATE TABLE corrections (id INTEGER PRIMARY KEY AUTOINCREMENT, is_settled INTEGER NOT NULL DEFAULT 0);
CREATE TABLE revisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, correction INTEGER NOT NULL REFERENCES corrections,
    caption TEXT NOT NULL, made REAL NOT NULL, source TEXT NOT NULL, mark TEXT NOT NULL, origin INTEGER
);
CREATE INDEX revisions_by_correction ON revisions (correction, made);
CREATE INDEX revisions_by_mark ON revisions (mark, caption);
CREATE TABLE attachments (
    id INTEGER PRIMARY KEY, correction INTEGER NOT NULL REFERENCES corrections,
    content INTEGER NOT NULL REFERENCES contents, time REAL NOT NULL, start REAL, "end" REAL, path BLOB,
    since INTEGER NOT NULL, tried INTEGER NOT NULL DEFAULT 0, vector BLOB, look BLOB, UNIQUE (content, time)
);
CREATE INDEX attachments_by_correction ON attachments (correction);
CREATE INDEX without_a_look ON attachments (id) WHERE look IS NULL;
CREATE TABLE compared (
    attachment INTEGER REFERENCES attachments ON DELETE CASCADE, content INTEGER,
    PRIMARY KEY (attachment, content)
) WITHOUT ROWID;
CREATE TABLE shown (
    file INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE, path BLOB NOT NULL,
    content INTEGER NOT NULL, moment INTEGER NOT NULL, kind TEXT NOT NULL, leader INTEGER,
    taken TEXT NOT NULL, country TEXT NOT NULL, region TEXT NOT NULL, town TEXT NOT NULL,
    caption TEXT, caption_from TEXT NOT NULL, revision INTEGER, support REAL, version INTEGER NOT NULL,
    details TEXT NOT NULL
);
CREATE INDEX shown_by_content ON shown (content);
CREATE INDEX shown_by_leader ON shown (leader) WHERE leader IS NOT NULL;
CREATE INDEX shown_by_path ON shown (path, leader) WHERE leader IS NULL;
CREATE INDEX shown_by_date ON shown (taken DESC, path, kind, caption_from, leader) WHERE leader IS NULL;
CREATE INDEX shown_by_place ON shown (country, region, town, leader) WHERE leader IS NULL;
CREATE INDEX shown_videos ON shown (path) WHERE leader IS NULL AND kind = 'video';
CREATE INDEX shown_to_review ON shown (support) WHERE leader IS NULL AND caption_from = 'model';
CREATE TABLE tags (
    kind TEXT, key TEXT, file INTEGER REFERENCES shown ON DELETE CASCADE, name TEXT NOT NULL,
    PRIMARY KEY (kind, key, file)
) WITHOUT ROWID;
CREATE INDEX tags_by_file ON tags (file);
CREATE VIRTUAL TABLE file_words USING {_WORDS};
CREATE VIRTUAL TABLE shot_words USING {_WORDS};
CREATE TRIGGER unshown AFTER DELETE ON shown BEGIN DELETE FROM file_words WHERE rowid = old.file; END
"""
_SPEECH_TABLES = f"""
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY, content INTEGER NOT NULL REFERENCES contents,
    file INTEGER REFERENCES files ON DELETE CASCADE, source TEXT NOT NULL, name TEXT NOT NULL,
    stream INTEGER, heard_until REAL NOT NULL DEFAULT 0, is_done INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX tracks_by_content ON tracks (content);
CREATE INDEX tracks_by_file ON tracks (file);
CREATE TABLE subtitle_stamps (file INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE, stamp TEXT);
CREATE TABLE lines (
    id INTEGER PRIMARY KEY, track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    start REAL NOT NULL, "end" REAL NOT NULL, text TEXT NOT NULL, times TEXT
);
CREATE INDEX lines_by_track ON lines (track, start);
CREATE VIRTUAL TABLE line_words USING {_WORDS};
CREATE TRIGGER unsaid AFTER DELETE ON lines BEGIN DELETE FROM line_words WHERE rowid = old.id; END
"""


def run_statements(database: sqlite3.Connection, script: str) -> None:
    for statement in script.split(";\n"):
        database.execute(statement)


def _library_2(database: sqlite3.Connection) -> None:
    """Corrections gain a history. The next indexing reads each file's tags and place, and embeds nothing."""
    run = database.execute
    run_statements(database, _LIBRARY_2)
    run_statements(database, _SPEECH_TABLES)
    _corrections_2(database)
    run(
        """UPDATE files SET sidecars = -1, facts = json_object(
            'taken', (SELECT taken FROM contents WHERE id = content),
            'descriptions', json(iif(description IS NULL, '[]', json_array(json_object('text', description))))
        )"""
    )
    run("ALTER TABLE files DROP COLUMN description")
    run("ALTER TABLE contents DROP COLUMN taken")
    run("DROP TABLE corrections_1")
    run("INSERT INTO settings VALUES ('version', 0), ('to show', 'all'), ('to follow', 'all')")


def _corrections_2(database: sqlite3.Connection) -> None:
    run = database.execute
    file = run("SELECT file FROM pragma_database_list WHERE name = 'main'").fetchone()[0]
    latest_time = Path(file).stat().st_mtime if file else time.time()  # Format 1 kept no times.
    rows = run(
        """SELECT content, time, caption, (SELECT min(path) FROM files WHERE content = old.content) AS path, (
            SELECT vector FROM embeddings JOIN moments ON id = moment
            WHERE content = old.content AND start = -1
        ) FROM corrections_1 AS old ORDER BY path IS NULL, content DESC"""
    ).fetchall()
    alike: dict[tuple[float, str], list[tuple[int | None, np.ndarray]]] = defaultdict(list)
    for content, at, caption, path, stored in rows:
        vector = np.frombuffer(stored[:-4], np.int8) * np.frombuffer(stored[-4:], "<f4") if stored else None
        # An edited file got a copy of its correction, and its earlier content kept the same words.
        copies = [] if path else alike[at, caption]
        correction = next((each for each, its in copies if vector is None or vector @ its >= 0.96), None)
        if correction is None:
            correction = run("INSERT INTO corrections DEFAULT VALUES").lastrowid
            run(
                """INSERT INTO revisions SELECT DISTINCT NULL, ?, description, 0, 'file', '', NULL FROM files
                WHERE content = ? AND description != ? AND ? = -1""",
                [correction, content, caption, at],
            )
            values = [correction, caption, latest_time]
            run("INSERT INTO revisions VALUES (NULL, ?, ?, ?, 'correction', '', NULL)", values)
        if vector is not None:
            alike[at, caption].append((correction, vector))
        run(
            """INSERT INTO attachments (correction, content, time, path, since, vector)
            VALUES (?, ?, ?, ?, (SELECT max(id) FROM contents), ?)""",
            [correction, content, at, path, stored],
        )


LIBRARY_STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {2: _library_2}


@contextmanager
def migrated_library(
    database: sqlite3.Connection, prepare: Callable[[sqlite3.Connection], None]
) -> Iterator[sqlite3.Connection]:
    """Yield the library in today's format, after `prepare`: itself or, if read-only, a copy in memory."""
    try:
        _take_steps(database, LIBRARY_STEPS)
        prepare(database)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
            raise
    else:
        yield database
        return
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
        database.backup(copy)
        _take_steps(copy, LIBRARY_STEPS)
        prepare(copy)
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
