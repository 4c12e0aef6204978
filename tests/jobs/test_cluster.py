"""Jobs on a real Ray cluster of two workers, on this machine."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from builders import COLOUR_CAPTIONS, paint, read_jsonl, write_shots
from limner import CaptionOptions, JobError, Library, UsageError
from limner.jobs.cluster import plan_workers
from ray_head import local_cluster


@contextmanager
def held(path):
    """Whoever opens the file waits until the block ends. Gives a way to ask whether anyone is waiting."""
    with Path(path).open("rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the notice, in a signal that is ignored
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


def workers_of(cluster):
    found = []
    for process in psutil.Process(cluster.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if "".join(process.cmdline()).startswith("ray::MapWorker") else []
    return found


def wait_for(condition, process):
    deadline = time.monotonic() + 600  # only so that a fault ends
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="it holds a worker with a Linux file lease")
def test_killed_workers_cost_no_result_and_the_output_equals_the_local_one(job, image_model):
    write_shots(Path("photos/film.mov"), ("red", 0.2))
    paint({f"photos/more/{number}.png": colour for number, colour in enumerate([*COLOUR_CAPTIONS] * 2)})
    paint({os.fsdecode(b"photos/z\xff.png"): "red"})
    Path("photos/junk.png").write_text("junk")
    for output in ("local.jsonl", "cluster.jsonl"):  # each is begun here, and then resumed
        job("photos/deep", output=output, options=CaptionOptions(beam=2)).run()
    job(output="local.jsonl", options=CaptionOptions(beam=2), batch_size=2).run()

    command = [sys.executable, "-m", "limner", "caption", "photos", "--output", "cluster.jsonl"]
    command += ["--model", str(image_model), "--beam", "2", "--batch-size", "2"]
    with local_cluster() as cluster:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = None
        try:
            with held("photos/more/5.png") as is_awaited:
                process = subprocess.Popen(
                    [*command, "--cluster", cluster.address], env=cluster.environment, text=True, **pipes
                )
                wait_for(lambda: is_awaited() and len(workers_of(cluster)) == 2, process)
                for worker in workers_of(cluster):  # one of them is in the middle of a batch
                    worker.kill()
            output, messages = process.communicate(timeout=600)
        finally:
            if process:
                process.kill()
        command = [sys.executable, "-m", "limner", "index", "photos", "--library", "cluster.db"]
        command += ["--model", str(image_model), "--cluster", cluster.address]
        indexed = subprocess.run(
            command, env=cluster.environment, text=True, timeout=600, check=False, **pipes
        )

    assert indexed.stderr.endswith("7 indexed, 10 recognised, 0 unchanged, 0 removed, 1 failed\n")
    [film] = Library("cluster.db").search(like="photos/a.png", kind="video")
    assert (film.caption, film.start, film.score) == (COLOUR_CAPTIONS["red"], 0, pytest.approx(1, abs=0.01))

    assert (process.returncode, output) == (1, ""), messages
    lines = [line for line in messages.splitlines() if not line.startswith("Captioning: ")]
    assert (
        f"warning: photos/film.mov: {image_model} is an image model and reads only the middle frame" in lines
    )
    assert "error: photos/junk.png: not an image or a video" in lines
    assert lines[-1] == "16 done, 1 skipped, 1 failed"
    # The last digits of a confidence depend on the number of threads.
    assert read_jsonl("cluster.jsonl") == [
        pytest.approx(each, abs=1e-3) for each in read_jsonl("local.jsonl")
    ]


@pytest.mark.parametrize(
    ("nodes", "device", "wanted", "expected"),
    [
        ([{"CPU": 8}, {"CPU": 4}, {}], "auto", None, (12, {"num_cpus": 1})),
        ([{"CPU": 8}, {"CPU": 4}], "auto", 2, (2, {"num_cpus": 4})),
        ([{"CPU": 8, "GPU": 2}, {"CPU": 4, "GPU": 1}], "auto", None, (3, {"num_gpus": 1})),
        ([{"CPU": 8, "GPU": 2}], "cpu", 1, (1, {"num_cpus": 8})),
    ],
)
def test_workers_fit_the_cluster(nodes, device, wanted, expected):
    assert plan_workers(nodes, device, wanted) == expected


@pytest.mark.parametrize(
    ("device", "wanted", "message"),
    [("cuda", None, "has 0 GPUs"), ("cpu", 3, "has 2 CPUs"), ("cuda:1", None, "auto, cpu or cuda")],
)
def test_workers_that_would_wait_for_ever_are_refused(device, wanted, message):
    with pytest.raises(UsageError, match=message):
        plan_workers([{"CPU": 2}], device, wanted)


def test_no_cluster_is_ever_started(job, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | {"RAY_ADDRESS": "local"})
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    for address in ("auto", "local"):
        with pytest.raises(UsageError, match="--cluster"):
            job(cluster=address).run()


def test_a_wrong_address(job, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    with pytest.raises(UsageError, match="auto or the head's HOST:PORT"):
        job(cluster="127.0.0.1").run()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(JobError, match="connection refused; check the address"):
            job(cluster=f"127.0.0.1:{unused.getsockname()[1]}").run()
