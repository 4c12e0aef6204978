"""Time a library's indexing, rescanning and searching, each beside its peer in one run.

    python benchmarks/library.py PHOTOS [PART ...] [--photos 200] [--files 100000]

The parts are indexing, rescanning, naming, duplicates and searching; the default is all. PHOTOS is a folder
of JPEGs. The large libraries hold made-up vectors. It exits with 1 if a target is missed.
"""

import argparse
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
from limner.library.database import connect
from limner.library.tables import WHOLE, setting
from limner.library.vectors import pack
from limner.store.database import transaction
from limner.store.files import stamp_of

FIRST_ID = 10


def seconds_in_turns(first: Callable[[], object], second: Callable[[], object], repeats: int) -> list[float]:
    times: list[list[float]] = [[], []]
    for _ in range(repeats + 1):
        for work, taken in zip((first, second), times, strict=True):
            time.sleep(0.3)  # NumPy's threads spin for a while after a product, which would slow the other.
            started = time.perf_counter()
            work()
            taken.append(time.perf_counter() - started)
    return [median(each[1:]) for each in times]


def indexing(given: argparse.Namespace, work: Path) -> None:
    (folder := work / "photos").mkdir()
    for path in sorted(given.folder.rglob("*.jpg"))[: given.photos]:
        shutil.copy(path, folder)

    def index():
        (work / "photos.db").unlink(missing_ok=True)
        return run("-m", "limner", "index", folder, "--library", work / "photos.db", "--device", "cpu")

    ours, theirs = in_turns(index, lambda: caption(folder), 2)
    print(f"{given.photos} photos: indexed in {ours.seconds:.1f} s, captioned in {theirs.seconds:.1f} s")
    report("ratio", ours.seconds / theirs.seconds, most=1.1)


def archive_vectors(count: int) -> np.ndarray:
    """As in an archive, all share a direction, few axes hold much of the variance, and photos come in events.

    Every twentieth has a near copy, and one in a hundred is a blank scan like the others.
    """
    random = np.random.default_rng(0)
    scales = np.arange(5, 773, dtype=np.float32) ** -0.5

    def draw(rows: int) -> np.ndarray:
        return unit_length(random.standard_normal((rows, 768), np.float32) * scales)

    vectors = np.roll(draw(1), 384) + 0.8 * draw(1 + count // 50)[np.arange(count) // 50] + 0.5 * draw(count)
    vectors[1::20] = vectors[:-1:20] + 0.15 * draw(len(vectors[1::20]))
    vectors[2::100] = vectors[2] + 0.1 * draw(len(vectors[2::100]))
    return unit_length(vectors)


def filled(work: Path, vectors: np.ndarray, a_folder: int = 0) -> limner.Library:
    """Return a library with an item for each vector, as indexing leaves it. `a_folder` makes files."""
    (library := limner.Library(work / "large.db")).add(PHOTO)
    with connect(library.path) as database, transaction(database):
        encoder = setting(database, "encoder")
        for number, vector in enumerate(vectors, FIRST_ID):
            path, stamp, device = work / f"archive/{number // (a_folder or 500)}/{number}.jpg", 1, 0
            if a_folder:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
                stamp, device = stamp_of(status := path.stat()), status.st_dev
            name, taken = os.fsencode(path), f"{2000 + number % 25}-07-31T18:05:00"
            rows = {
                "contents (id, digest, kind, encoder)": [number, f"{number:064}", "image", encoder],
                "files (id, path, content, stamp, sidecars, device)": [
                    number,
                    name,
                    number,
                    stamp,
                    0,
                    str(device),
                ],
                'moments (id, content, start, "end", caption, keywords)': [
                    number,
                    number,
                    WHOLE,
                    WHOLE,
                    "A dog.",
                    "[]",
                ],
                "embeddings": [number, pack(vector)],
                "shown": [
                    number,
                    name,
                    number,
                    number,
                    "image",
                    None,
                    taken,
                    *[""] * 3,
                    None,
                    "model",
                    None,
                    0.9,
                    1,
                    "{}",
                ],
            }
            for table, row in rows.items():
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    return library


def rescanning(given: argparse.Namespace, work: Path) -> None:
    library, folder = filled(work, archive_vectors(given.files), a_folder=500), work / "archive"

    def walk() -> None:
        for parent, _, names in os.walk(folder):
            for name in names:
                os.stat(os.path.join(parent, name))  # noqa: PTH116, PTH118

    assert library.add(folder).unchanged == given.files
    ours, theirs = seconds_in_turns(lambda: limner.Library(library.path).add(folder), walk, 3)
    print(f"{given.files:,} unchanged files: {ours:.2f} s; a bare walk with stat: {theirs:.2f} s")
    report("ratio", ours / theirs, most=3)


def naming(_: argparse.Namespace, work: Path) -> None:
    """Each library's files lie in one folder."""

    def adding(count: int) -> Callable[[], object]:
        library = filled(work / str(count), archive_vectors(count), a_folder=10**6)
        paths = sorted((work / str(count)).rglob("*.jpg"))
        assert library.add(paths).unchanged == count
        return lambda: library.add(paths)

    many, few = seconds_in_turns(adding(2000), adding(500), 3)
    print(f"Named one by one: 2,000 files in {many:.2f} s, and 500 in {few:.2f} s")
    report("ratio", many / few, most=5)


def duplicates(given: argparse.Namespace, work: Path) -> None:
    library, started = filled(work, archive_vectors(given.files)), time.perf_counter()
    groups = library.duplicates()
    seconds = time.perf_counter() - started
    assert len(groups) == len(range(1, given.files, 20)) + 1
    print(f"Among {given.files:,}: {len(groups):,} groups, the largest of {max(map(len, groups)):,}")
    report("seconds", seconds, most=60)


def searching(given: argparse.Namespace, work: Path) -> None:
    vectors = archive_vectors(given.files)
    path = filled(work, vectors).path
    querying(path, vectors)
    ours, theirs = in_turns(
        lambda: run("-m", "limner", "search", "a red bicycle", "--library", path), lambda: caption(PHOTO), 3
    )
    print(f"Whole processes: a search in {ours.seconds:.2f} s, one caption in {theirs.seconds:.2f} s")
    report("ratio", ours.seconds / theirs.seconds, most=3)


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


def main() -> None:
    parts = {each.__name__: each for each in (indexing, rescanning, naming, duplicates, searching)}
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", type=parts.__getitem__, default=list(parts.values()))
    parser.add_argument("--photos", type=int, default=200)
    parser.add_argument("--files", type=int, default=100_000)
    given = parser.parse_args()
    for part in given.parts:
        with tempfile.TemporaryDirectory() as work:
            part(given, Path(work))
    sys.exit("a target was missed" if missed else 0)


if __name__ == "__main__":
    main()
