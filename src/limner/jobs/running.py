"""Runs a captioning task, here or on a cluster."""

from collections.abc import Generator, Iterable

from limner.captioner import Captioner
from limner.environment import Engine
from limner.errors import UsageError
from limner.jobs.records import CaptionTask, Record
from limner.options import check_counts


def check_cluster(cluster: str | None, workers: int | None) -> None:
    check_counts(workers=workers)
    if cluster is not None and not cluster.strip():
        raise UsageError("--cluster is empty; give auto or HOST:PORT, or leave it out")
    if workers and not cluster:
        raise UsageError("--workers counts a cluster's workers; give --cluster too")


def run_task(
    task: CaptionTask,
    captioner: Captioner,
    model: str | None,
    engine: Engine,
    cluster: str | None,
    workers: int | None,
    paths: list[str],
) -> Generator[Iterable[Record], None, None]:
    """Yield each file's records, in order. A cluster's workers load `model` with `engine` for themselves."""
    if cluster is None:
        yield from task.run(captioner, paths)
    else:
        from limner.jobs.cluster import WorkerConfig, run_on_cluster

        yield from run_on_cluster(
            cluster, workers, WorkerConfig(task, model, captioner.models.fingerprint(), engine), paths
        )
