"""Run a job in a process of its own, which can be killed at an exact point."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import limner
from limner.jobs.progress import open_progress
from limner.store.migrations import LIBRARY_STEPS, latest

_WRITING_CODE = (
    "output_file.py",
    "jobs/progress.py",
    "sidecar_log.py",
    "store/database.py",
    "sidecars.py",
    "xmp_files.py",
    "store/files.py",
    "store/user_files.py",
    "indexing.py",
)

# Forked from a server that has imported PyTorch, so that each process starts in milliseconds.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["limner.jobs.job", "limner.pytorch.inference"])


class Indexing(NamedTuple):
    """`Library.add` in the shape of a job."""

    library: str
    folder: str
    model: str

    def run(self):
        return limner.Library(self.library).add(self.folder, model=self.model)


class Opening(NamedTuple):
    """The opening of an output's progress, in the shape of a job. It needs no model."""

    output: str

    def run(self):
        path = Path(self.output).resolve()
        with open_progress(path, path, overwrite=False) as progress:
            return progress.state, progress.results


def add_stars(database):
    """A library step in several statements."""
    database.execute("ALTER TABLE corrections ADD COLUMN stars INTEGER NOT NULL DEFAULT 0")
    database.execute("UPDATE corrections SET stars = stars + 1")


class Migrating(NamedTuple):
    """Opening a library for which `add_stars` is due, in the shape of a job."""

    library: str

    def run(self):
        LIBRARY_STEPS[latest(LIBRARY_STEPS) + 1] = add_stars
        return limner.Library(self.library).count()


def run_until(job, last_step=None, files=_WRITING_CODE):
    """SIGKILL the job before that line of its writing code. Returns the lines run and the exit code."""
    steps = _PROCESSES.RawValue("i", 0)
    process = _PROCESSES.Process(target=_run, args=(job, last_step, steps, dict(os.environ), files))
    process.start()
    process.join()
    return steps.value, process.exitcode


def _run(job, last_step, steps, environment, files):
    def on_line(frame, event, argument):
        steps.value += event == "line"
        if steps.value == last_step:
            os.kill(os.getpid(), signal.SIGKILL)
        return on_line

    os.environ.update(environment)
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename.endswith(files) else None)
    job.run()
