"""Opens ONNX graphs, and keeps the ones that were built for this machine in the cache."""

import hashlib
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from threading import Lock, Semaphore

import numpy as np
import onnxruntime

from limner.environment import cache_folder, usable_cores
from limner.errors import ModelError, first_line
from limner.store.files import atomic_path, file_digest, remove_leftovers

log = logging.getLogger(__name__)

# The variable that `import limner` sets comes too late if the caller has imported ONNX Runtime already.
onnxruntime.disable_telemetry_events()

_GRAPH, _CHECKS = "graph.onnx", "checks.json"
_BUILDER_VERSION = 5  # Raise it whenever a graph comes out differently, so that cached ones are built again.


def open_session(
    path: Path, threads: int | None = None, optimize: bool = False
) -> onnxruntime.InferenceSession:
    """Open a graph that `build_graph` wrote. By default it runs on every core.

    Such a graph is optimised already, except for the layouts by which a processor runs convolutions fastest.
    `optimize` adds those, and slows the start.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    # Other sessions and other programs share the cores, so a thread with nothing to do must release its own.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        raise ModelError(f"{path}: damaged ({first_line(error)[:120]}); delete it, or export again") from None


class RowByRow:
    """Runs a graph on one row of its input at a time, so that no result depends on the rest of its batch.

    In int8 a batch would share one scale.
    """

    def __init__(self, path: Path, optimize: bool = False) -> None:
        self._cores = usable_cores()
        self._open = cache(partial(open_session, path, optimize=optimize))
        self._opening = Lock()
        self._free_cores = Semaphore(self._cores)  # Callers in several threads share them.

    def __call__(self, name: str, rows: np.ndarray, outputs: list[str]) -> list[np.ndarray]:
        """Feed each row as the input `name`, and return the `outputs` with the rows first."""

        def run(row: np.ndarray, threads: int) -> list[np.ndarray]:
            with self._opening:
                session = self._open(threads)
            with self._free_cores:
                return session.run(outputs, {name: row[None]})

        # A row for each core beats all cores on one row, so only a row that is left over alone gets them all.
        full_rounds = len(rows) - (len(rows) % self._cores == 1)
        with ThreadPoolExecutor(self._cores) as pool:
            results = list(pool.map(partial(run, threads=1), rows[:full_rounds]))
        results += [run(row, self._cores) for row in rows[full_rounds:]]
        return [np.concatenate(each) for each in zip(*results, strict=True)]


def cached_graph(label: str, key: str, build: Callable[[Path], None]) -> Path:
    """Return the graph that `key` stands for. If it is missing or damaged, `build` writes it first.

    `label` names the graph in messages. Of two processes that want the same graph, only one builds it.
    """
    digest = hashlib.sha256(f"{_BUILDER_VERSION} {onnxruntime.__version__} {key}".encode()).hexdigest()
    folder = cache_folder() / "onnx" / digest[:24] / "built"
    if not _is_intact(folder):
        from filelock import FileLock

        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not _is_intact(folder):
                    log.info(
                        "%s %s for this CPU, once", "Rebuilding" if folder.exists() else "Preparing", label
                    )
                    _build_into(folder, build)
        except OSError as error:
            cause = first_line(error).lower()
            raise ModelError(f"{cache_folder()}: {cause}; make room, or set LIMNER_CACHE") from None
    return folder / _GRAPH


def _build_into(folder: Path, build: Callable[[Path], None]) -> None:
    remove_leftovers(folder.parent)
    with atomic_path(folder) as new:
        new.mkdir()
        build(new / _GRAPH)
        checks = {path.name: [_size_and_time(path), file_digest(path)] for path in new.iterdir()}
        (new / _CHECKS).write_text(json.dumps(checks))


def _is_intact(folder: Path) -> bool:
    """Reading a whole graph would slow every start, so a file is read only if its size or time is new."""
    try:
        return all(
            _size_and_time(folder / name) == size_and_time or file_digest(folder / name) == digest
            for name, (size_and_time, digest) in json.loads((folder / _CHECKS).read_bytes()).items()
        )
    except (OSError, ValueError):
        return False


def _size_and_time(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
