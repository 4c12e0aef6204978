"""Time a folder of photos on one core and on all, and its use of the CPU beside busy processes.

    python benchmarks/cores.py PHOTOS

The models are loaded first, and the times include decoding the files. It exits with 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from captioning import missed, report
from processes import run

PICTURES, ROUNDS, BUSY_PROCESSES = 64, 3, 3


def caption(photos: Path, cores: int) -> None:
    """Print the seconds that the folder takes on the clock, and those of CPU."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import limner

    paths, captioner = sorted(photos.rglob("*.jpg"))[:PICTURES], limner.load(device="cpu")
    list(captioner.caption_many(paths[:cores]))
    started, used = time.perf_counter(), time.process_time()
    list(captioner.caption_many(paths))
    print(json.dumps([time.perf_counter() - started, time.process_time() - used]))


def main(photos: Path) -> None:
    cores = len(os.sched_getaffinity(0))
    rounds = [[run(__file__, photos, count).answer for count in (1, cores)] for _ in range(ROUNDS)]
    one, one_cpu, every, _ = map(median, zip(*(first + second for first, second in rounds), strict=True))
    print(f"Seconds a picture: {one / PICTURES:.3f} on one core, {every / PICTURES:.3f} on {cores}")
    report("times as fast, for each core", one / every / cores, least=0.875)

    with ExitStack() as busy:
        for _ in range(BUSY_PROCESSES):
            process = busy.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            busy.callback(process.kill)
        _, crowded_cpu = run(__file__, photos, cores).answer
    print(f"Seconds of CPU: {one_cpu:.1f} on one idle core, {crowded_cpu:.1f} on {cores} busy ones")
    report("ratio", crowded_cpu / one_cpu, most=1.2)
    sys.exit("a target was missed" if missed else 0)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        caption(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        main(Path(sys.argv[1]))
