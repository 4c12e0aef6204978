"""Run a job's captioning on Ray Data. The calling process still does all the writing."""

import json
import logging
import os
import socket
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from logging.handlers import BufferingHandler
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from pydantic import TypeAdapter

from limner.captioner import Captioner, load
from limner.environment import Engine
from limner.errors import JobError, LimnerError, ModelError, UsageError, first_line, install_hint
from limner.jobs.records import CaptionTask, Record

try:
    import ray
    import ray.data
except ImportError:
    raise UsageError(f"--cluster needs Ray: {install_hint('ray')}") from None

log = logging.getLogger(__name__)

# A batch whose worker has died is retried this often. One death can use up several retries before Ray
# notices it. Ray's default is no limit, which would never get past a batch that always kills its worker.
_RETRIES = 20
_CONNECT_SECONDS = 10


def _limits_from_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("LIMNER_MAX_")}


@dataclass(frozen=True)
class WorkerConfig:
    """Everything that a worker needs to caption files exactly as the calling process would."""

    task: CaptionTask
    model: str | None
    fingerprint: str
    engine: Engine
    folder: str = field(default_factory=os.getcwd)
    limits: dict[str, str] = field(default_factory=_limits_from_environment)


_CONFIG_ADAPTER = TypeAdapter(WorkerConfig)


def run_on_cluster(
    address: str, workers: int | None, config: WorkerConfig, paths: Sequence[str]
) -> Iterator[list[Record]]:
    """Yield each file's records, in order. If a worker dies, another one repeats its batch."""
    # Ray prints a worker's death on standard output, where the job's results may be going.
    with redirect_stdout(sys.stderr), _connected(address):
        # Data is sent as JSON text, because that can hold any file name and any record.
        batches = [{"paths": json.dumps(batch)} for batch in config.task.batches(paths)]
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        count, resources = plan_workers(nodes, config.engine.device, workers)
        dataset = ray.data.from_items(batches, override_num_blocks=len(batches))
        dataset.context.execution_options.preserve_order = True
        dataset.context.enable_progress_bars = False
        # Ray 2.64 is to drop max_task_retries, which is why pyproject.toml stops short of it.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            answers = dataset.map(
                _Worker,
                fn_constructor_args=(json.dumps(_CONFIG_ADAPTER.dump_python(config, mode="json")),),
                compute=ray.data.ActorPoolStrategy(size=min(count, len(batches))),
                max_task_retries=_RETRIES,
                **resources,
            )
        warn = cache(log.warning)  # Each worker gives the same warning once, and the job does so too.
        for row in answers.iter_rows():
            answer = json.loads(row["answer"])
            for warning in answer["warnings"]:
                warn("%s", warning)
            if "failure" in answer:
                raise JobError(f"on the cluster's {answer['host']}: {answer['failure']}")
            yield from answer["results"]


def plan_workers(
    nodes: Sequence[dict[str, float]], device: str, wanted: int | None
) -> tuple[int, dict[str, Any]]:
    """Return how many workers to start, and the resources that each one reserves."""
    if device not in ("auto", "cpu", "cuda"):
        raise UsageError(f"on a cluster, --device is auto, cpu or cuda, not {device!r}")
    gpus = [int(node.get("GPU", 0)) for node in nodes]
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    on_gpus = device == "cuda" or (device == "auto" and any(gpus))
    available, unit = (sum(gpus), "GPUs") if on_gpus else (sum(cpus), "CPUs")
    count = wanted or available
    if not 0 < count <= available:
        raise UsageError(
            f"the cluster has {available} {unit}, and each worker needs one; change --workers or --device"
        )
    if on_gpus:
        return count, {"num_gpus": 1}
    # Give each worker the most cores with which all the workers still fit on the nodes.
    cores = max(each for each in range(1, max(cpus) + 1) if sum(node // each for node in cpus) >= count)
    return count, {"num_cpus": cores}


class _Worker:
    """Captions batches in a process of the cluster, and keeps its model loaded between them."""

    def __init__(self, config: str) -> None:
        self._config = _CONFIG_ADAPTER.validate_python(json.loads(config))
        os.environ.update(self._config.limits)
        with suppress(OSError):  # The folder may be missing here, and only relative paths need it.
            os.chdir(self._config.folder)
        self._warnings = BufferingHandler(capacity=10**9)
        self._warnings.setLevel(logging.WARNING)
        logging.getLogger("limner").addHandler(self._warnings)

    @cached_property
    def _captioner(self) -> Captioner:
        captioner = load(self._config.model, **asdict(self._config.engine))
        if (found := captioner.models.fingerprint()) != self._config.fingerprint:
            raise ModelError(
                f"the model is {found}, not {self._config.fingerprint}; "
                "give every machine the same Limner and the same model"
            )
        return captioner

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        answer: dict[str, Any] = {"host": socket.gethostname()}
        try:
            results = self._config.task.run(self._captioner, json.loads(row["paths"]))
            answer["results"] = [list(records) for records in results]
        except LimnerError as error:
            answer["failure"] = str(error)
        answer["warnings"] = [record.getMessage() for record in self._warnings.buffer]
        self._warnings.flush()
        return {"answer": json.dumps(answer, default=np.ndarray.tolist)}  # A library's records have vectors.


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """Connect to a running cluster, unless the caller is connected already. Limner never starts one."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Ray's plans, hints and tracebacks would bury the job's own lines.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    owns_connection = not ray.is_initialized()
    try:
        if owns_connection:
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
        if owns_connection:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail at once on a wrong address, because Ray itself would keep trying for minutes."""
    if address == "auto":
        if os.environ.get("RAY_ADDRESS") == "local":  # Ray would start a head, which calls outside addresses.
            raise UsageError("--cluster needs a running cluster, and RAY_ADDRESS is local; unset it")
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
