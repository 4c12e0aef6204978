"""Numbered steps that bring a stored model, run or library up to date. Other code knows only today's formats.

Step N turns format N - 1 into format N, so the highest number is today's format. To change a format, add a
step or, if the highest has not been released, extend that one. A released step is never edited.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

Json = dict[str, Any]


def latest(steps: Mapping[int, object]) -> int:
    return max(steps, default=1)


# Models. Nothing is written to their folders; docs/reference/model-folder.md says why.


def _model_2(config: Json) -> None:
    if isinstance(model := config.get("model"), dict) and model.get("architecture") == "uat":
        model.setdefault("step_encoding", "sinusoids")


MODEL_STEPS: dict[int, Callable[[Json], None]] = {2: _model_2}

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


# Runs. A step changes the header of state.safetensors, which the run then saves as it does after any step.

# These are all that a run of format 1 can have begun from. Later runs record the name, so none is added.
_BUILT_IN_BY_DIGEST = {
    "f70abf3f3b0b": "mfeam",
    "d4c4e5c86299": "uat",
    "78cbc9b63e0b": "mfeam",
    "5e3b8b00b8a4": "uat",
}


def _run_2(header: Json) -> None:
    """Add the keys that the first release lacked, and the run's `Origin` as far as its identity tells it."""
    identity = {"model.concepts": 0, "data.swaps": 0.0, "data.score_in_style": False}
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
        "model": _BUILT_IN_BY_DIGEST.get(header["identity"]["initial weights"]),
        "moments": not is_of_first_release,
    }


RUN_STEPS: dict[int, Callable[[Json], None]] = {2: _run_2}


def migrate_run(header: Json) -> None:
    """Bring a run's header up to date. Its "version" goes on saying what the file holds."""
    for number in range(header["version"] + 1, latest(RUN_STEPS) + 1):
        RUN_STEPS[number](header)


# Libraries. A step runs inside a transaction, so it must not call `executescript`, which commits.

LIBRARY_STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {}


@contextmanager
def migrated_library(database: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Yield the library in today's format: itself or, if it is read-only, a copy in memory."""
    try:
        _migrate_library(database)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
            raise
    else:
        yield database
        return
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
        database.backup(copy)
        _migrate_library(copy)
        copy.execute("PRAGMA query_only = ON")  # A write must fail as it would on the file, and not vanish.
        yield copy


def _migrate_library(database: sqlite3.Connection) -> None:
    def steps_left() -> range:
        return range(database.execute("PRAGMA user_version").fetchone()[0] + 1, latest(LIBRARY_STEPS) + 1)

    if steps_left():
        database.execute("BEGIN IMMEDIATE")
        with database:
            for number in steps_left():  # Another process may have taken them while this one waited.
                LIBRARY_STEPS[number](database)
                database.execute(f"PRAGMA user_version = {number}")
