"""Run a job's captioning on Ray Data. The calling process still does all the writing."""

import json
import logging
import os
import socket
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import TypeAdapter

from limner.captioner import Captioner, load
from limner.errors import JobError, LimnerError, ModelError, UsageError, first_line, install_hint
from limner.jobs.records import Result
from limner.jobs.worker import Task
from limner.runtimes.engine import Engine

try:
    import ray
    import ray.data
except ImportError:
    raise UsageError(f"--cluster needs Ray: {install_hint('ray')}") from None

log = logging.getLogger(__name__)

# Of a batch whose worker is gone. Several may be spent before Ray learns of one death, and its default,
# no limit, would never get past a file that crashes the decoder.
_RETRIES = 20
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs to do as the calling process would."""

    task: Task
    model: str | None
    fingerprint: str
    engine: Engine
    folder: str
    limits: dict[str, str]

    @classmethod
    def of(
        cls, task: Task, model: str | os.PathLike[str] | None, captioner: Captioner, engine: Engine
    ) -> Self:
        limits = {name: value for name, value in os.environ.items() if name.startswith("LIMNER_MAX_")}
        name = None if model is None else os.fspath(model)
        return cls(task, name, captioner.fingerprint(), engine, str(Path.cwd()), limits)


_ASSIGNMENT = TypeAdapter(Assignment)


def run_on_cluster(
    address: str, workers: int | None, assignment: Assignment, paths: Sequence[str]
) -> Iterator[Result]:
    """Each file's result, in order. A batch whose worker dies is done again by another."""
    # Ray prints a worker's death on standard output, where the job's results may be going.
    with redirect_stdout(sys.stderr), _connected(address):
        # Everything travels as JSON text, which holds any file name and any record.
        batches = [{"paths": json.dumps(batch)} for batch in assignment.task.batches(paths)]
        count, resources = plan_workers(_node_resources(), assignment.engine.device, workers)
        dataset = ray.data.from_items(batches, override_num_blocks=len(batches))
        dataset.context.execution_options.preserve_order = True
        dataset.context.enable_progress_bars = False
        # Ray 2.64 is to drop max_task_retries, which is why pyproject.toml stops short of it.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            answers = dataset.map(
                _Worker,
                fn_constructor_args=(json.dumps(_ASSIGNMENT.dump_python(assignment, mode="json")),),
                compute=ray.data.ActorPoolStrategy(size=min(count, len(batches))),
                max_task_retries=_RETRIES,
                **resources,
            )
        for row in answers.iter_rows():
            answer = json.loads(row["answer"])
            for warning in answer["warnings"]:
                log.warning("%s", warning)
            if "failure" in answer:
                raise JobError(f"on the cluster's {answer['host']}: {answer['failure']}")
            yield from (Result(path, records) for path, records in answer["results"])


def plan_workers(
    nodes: Sequence[dict[str, float]], device: str, wanted: int | None
) -> tuple[int, dict[str, Any]]:
    """How many workers to start, and what each reserves."""
    if device not in ("auto", "cpu", "cuda"):
        raise UsageError(f"on a cluster, --device is auto, cpu or cuda, not {device!r}")
    gpus, cpus = ([int(node.get(name, 0)) for node in nodes] for name in ("GPU", "CPU"))
    on_gpus = device == "cuda" or (device == "auto" and any(gpus))
    available, unit = (sum(gpus), "GPUs") if on_gpus else (sum(cpus), "CPUs")
    count = wanted or available
    if not 0 < count <= available:
        raise UsageError(
            f"the cluster has {available} {unit}, and each worker needs one; change --workers or --device"
        )
    if on_gpus:
        return count, {"num_gpus": 1}
    # Fewer workers get more cores each, as many as still lets them all fit.
    cores = max(each for each in range(1, max(cpus) + 1) if sum(node // each for node in cpus) >= count)
    return count, {"num_cpus": cores}


class _Worker:
    """Lives in a process of the cluster, and keeps its model from batch to batch."""

    def __init__(self, assignment: str) -> None:
        self._assignment = _ASSIGNMENT.validate_python(json.loads(assignment))
        os.environ.update(self._assignment.limits)
        with suppress(OSError):  # only relative paths need it
            os.chdir(self._assignment.folder)
        self._warnings = BufferingHandler(capacity=10**9)
        self._warnings.setLevel(logging.WARNING)
        logging.getLogger("limner").addHandler(self._warnings)

    @cached_property
    def _captioner(self) -> Captioner:
        captioner = load(self._assignment.model, **asdict(self._assignment.engine))
        if (found := captioner.fingerprint()) != self._assignment.fingerprint:
            raise ModelError(
                f"the model is {found}, not {self._assignment.fingerprint}; "
                "give every machine the same Limner and the same model"
            )
        return captioner

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        answer: dict[str, Any] = {"host": socket.gethostname()}
        try:
            results = self._assignment.task.run(self._captioner, json.loads(row["paths"]))
            answer["results"] = [(path, list(records)) for path, records in results]
        except LimnerError as error:
            answer["failure"] = str(error)
        answer["warnings"] = [record.getMessage() for record in self._warnings.buffer]
        self._warnings.flush()
        return {"answer": json.dumps(answer)}


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """Join a running cluster, unless the caller has. Limner never starts one."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Ray's plans, hints and tracebacks would bury the job's own lines.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    is_ours = not ray.is_initialized()
    try:
        if is_ours:
            _check_reachable(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        yield
    except ray.exceptions.RayActorError:
        raise JobError(
            f"cluster {address}: workers keep dying, perhaps for lack of memory; "
            "run the same command with fewer --workers to go on"
        ) from None
    except (ray.exceptions.RayError, ConnectionError, RuntimeError) as error:
        cause = first_line(getattr(error, "cause", None) or error).rstrip(".")
        raise JobError(
            f"cluster {address}: {cause}; check it with ray status, and run the same command to go on"
        ) from None
    finally:
        if is_ours:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if parts.path or not parts.hostname or not parts.port:
            raise ValueError
    except ValueError:
        raise UsageError(f"--cluster takes auto or the head's HOST:PORT, not {address!r}") from None
    try:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise JobError(
            f"cluster {address}: {first_line(error).lower()}; check the address, or start it with ray start"
        ) from None


def _node_resources() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
