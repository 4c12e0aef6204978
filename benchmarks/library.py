"""Time a library's indexing, rescanning and searching, each beside its peer in one run.

    python benchmarks/library.py PHOTOS

PHOTOS is a folder, of which 200 are indexed. The large libraries hold random vectors. It exits with 1 if a
target is missed.
"""

import os
import shutil
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from captioning import PHOTO, caption, in_turns, missed, report
from processes import run

import limner
from limner.encoder.images import unit_length
from limner.library.database import WHOLE, connect
from limner.library.vectors import pack
from limner.store.database import transaction
from limner.store.files import stamp_of


def seconds_in_turns(first: Callable[[], object], second: Callable[[], object], repeats: int) -> list[float]:
    times: list[list[float]] = [[], []]
    for _ in range(repeats + 1):
        for work, taken in zip((first, second), times, strict=True):
            time.sleep(0.3)  # NumPy's threads spin for a while after a product, which would slow the other.
            started = time.perf_counter()
            work()
            taken.append(time.perf_counter() - started)
    return [median(each[1:]) for each in times]


def indexing(photos: Path, work: Path) -> None:
    (folder := work / "photos").mkdir()
    for path in sorted(photos.rglob("*.jpg"))[:200]:
        shutil.copy(path, folder)

    def index():
        (work / "photos.db").unlink(missing_ok=True)
        return run("-m", "limner", "index", folder, "--library", work / "photos.db", "--device", "cpu")

    ours, theirs = in_turns(index, lambda: caption(folder), 2)
    print(f"200 photos, whole process: indexed in {ours.seconds:.1f} s, captioned in {theirs.seconds:.1f} s")
    report("ratio", ours.seconds / theirs.seconds, most=1.1)


def fill(library: limner.Library, folder: Path, vectors: np.ndarray, first: int, with_files: bool) -> None:
    """Add an item for each vector, as indexing would have."""
    with connect(library.path) as database, transaction(database):
        [encoder] = database.execute("SELECT value FROM settings WHERE name = 'encoder'").fetchone()
        for number, vector in enumerate(vectors, first):
            path, stamp, device = f"{folder}/{number // 500}/{number}.jpg", 1, 0
            if with_files:
                os.makedirs(os.path.dirname(path), exist_ok=True)  # noqa: PTH103, PTH120
                Path(path).touch()
                stamp, device = stamp_of(status := Path(path).stat()), status.st_dev
            rows = {
                "contents (id, digest, kind, encoder)": [number, f"{number:064}", "image", encoder],
                "files": [number, os.fsencode(path), number, stamp, 0, str(device), None],
                "moments": [number, number, WHOLE, WHOLE, "A dog on a beach.", '["dog"]', 0.9, "photo"],
                "embeddings": [number, pack(vector)],
            }
            for table, row in rows.items():
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def rescanning(library: limner.Library, folder: Path) -> None:
    def walk() -> None:
        for parent, _, names in os.walk(folder):
            for name in names:
                os.stat(os.path.join(parent, name))  # noqa: PTH116, PTH118

    assert library.add(folder).unchanged == 100_000
    ours, theirs = seconds_in_turns(lambda: limner.Library(library.path).add(folder), walk, 3)
    print(f"100,000 unchanged files: {ours:.2f} s; a bare walk with stat: {theirs:.2f} s")
    report("ratio", ours / theirs, most=3)


def querying(path: Path, vectors: np.ndarray) -> None:
    """Both are given the query as a vector, and find the best ten."""
    query = limner.load(device="cpu").embed(PHOTO)
    tracemalloc.start()
    (library := limner.Library(path)).search(like=query)
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ours, theirs = seconds_in_turns(
        lambda: library.search(like=query), lambda: np.argpartition(vectors @ query.vector, -10)[-10:], 15
    )
    print(
        f"A query over {len(vectors):,}: {1000 * ours:.1f} ms, and {memory / 1e6:.0f} MB at the most; ",
        end="",
    )
    print(f"NumPy in fp32: {1000 * theirs:.1f} ms and {vectors.nbytes / 1e6:.0f} MB")
    report("time", ours / theirs, most=1)
    report("memory", memory / vectors.nbytes, most=0.5)


def browsing(library: limner.Library) -> None:
    last, review = seconds_in_turns(
        lambda: (library.count(), library.browse(60, 99_900)), lambda: library.browse(20, unchecked=True), 3
    )
    print(
        f"Of 100,000, the last page is listed in {1000 * last:.0f} ms, and a review in {1000 * review:.0f} ms"
    )


def whole_search(path: Path) -> None:
    ours, theirs = in_turns(
        lambda: run("-m", "limner", "search", "a red bicycle", "--library", path), lambda: caption(PHOTO), 3
    )
    print(
        f"Whole processes: a search of 100,000 in {ours.seconds:.2f} s, one caption in {theirs.seconds:.2f} s"
    )
    report("ratio", ours.seconds / theirs.seconds, most=3)


def main(photos: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work, random = Path(name), np.random.default_rng(0)
        indexing(photos, work)
        (library := limner.Library(work / "large.db")).add(PHOTO)
        vectors = unit_length(random.standard_normal((100_000, 768), np.float32))
        fill(library, work / "archive", vectors, 10, with_files=True)
        rescanning(library, work / "archive")
        browsing(library)
        whole_search(library.path)
        querying(library.path, vectors)
        more = unit_length(random.standard_normal((900_000, 768), np.float32))
        fill(library, work / "more", more, 100_010, with_files=False)
        querying(library.path, np.concatenate([vectors, more]))
    sys.exit("a target was missed" if missed else 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
