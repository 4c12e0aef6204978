"""Time a Python process from start to end, and take its peak memory."""

import json
import os
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes

    @property
    def answer(self) -> Any:
        return json.loads(self.output)


def run(*arguments: object) -> Run:
    """A child's peak memory starts from its parent's, so do heavy preparation in another process."""
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(time.perf_counter() - started, megabytes, output)


def median(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda each: each.seconds)[len(runs) // 2]
