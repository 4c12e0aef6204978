"""Time Limner's captioning on a CPU beside its peers, in one run.

    python benchmarks/captioning.py DATA

DATA is a captioned set of photos. The first of its val split are timed, and the whole split gives the
CIDEr of each precision. It exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from processes import Run, median, run

PARTS = Path(__file__).with_name("captioning_parts.py")
PHOTO = Path(__file__).parent.parent / "examples" / "photo.jpg"
missed = []


def report(name: str, value: float, *, most: float | None = None, least: float | None = None) -> None:
    is_met = value <= most if most is not None else value >= least
    target = f"at most {most}" if most is not None else f"at least {least}"
    print(f"  {name}: {value:.2f} ({target}){'' if is_met else '  MISSED'}", flush=True)
    missed.extend([] if is_met else [name])


def caption(*arguments: object) -> Run:
    return run("-m", "limner", "caption", "--device", "cpu", *arguments)


def in_turns(first, second, repeats: int) -> tuple[Run, Run]:
    """After a warm-up of each, in turns, so that a machine's slow minute hits both."""
    pairs = [(first(), second()) for _ in range(repeats + 1)][1:]
    return median([each for each, _ in pairs]), median([each for _, each in pairs])


def start_up(repeats: int) -> None:
    ours, theirs = in_turns(
        lambda: caption(PHOTO), lambda: run("-c", "from transformers import SiglipVisionModel"), repeats
    )
    print(
        f"One photo, whole process: {ours.seconds:.2f} s; importing the tower's class: {theirs.seconds:.2f} s"
    )
    report("ratio", ours.seconds / theirs.seconds, most=0.25)


def folder(data: Path, repeats: int) -> None:
    seconds = run(PARTS, data, repeats).answer
    print("Seconds a picture: " + ", ".join(f"{name} {value:.3f}" for name, value in seconds.items()))
    report("default, against the bare tower", seconds["default"] / seconds["bare tower"], most=0.85)
    report("SmolVLM, against default", seconds["SmolVLM"] / seconds["default"], least=15)


def quality(data: Path) -> None:
    command = ["-m", "limner", "evaluate", "--data", data, "--split", "val", "--metrics", "cider", "--json"]
    ways = {"fp32": ["--precision", "fp32"], "default": []}
    ciders = {name: run(*command, "--device", "cpu", *flags).answer["cider"] for name, flags in ways.items()}
    print("CIDEr: " + ", ".join(f"{name} {value:.1f}" for name, value in ciders.items()))
    report("default, below fp32", ciders["fp32"] - ciders["default"], most=1)


def videos(files: Path, repeats: int) -> None:
    short, long = in_turns(lambda: caption(files / "short.mp4"), lambda: caption(files / "long.mp4"), repeats)
    print(f"1080p, whole process: {short.seconds:.2f} s for 15 seconds, {long.seconds:.2f} s for 10 minutes")
    report("ratio", long.seconds / short.seconds, most=1.5)


def memory(files: Path) -> None:
    photos = sorted(files.glob("*.jpg"))
    few, many = caption(*photos[: len(photos) // 10]), caption(*photos)
    print(f"12-megapixel photos: {few.megabytes:.0f} MB for {len(photos) // 10}, ", end="")
    print(f"{many.megabytes:.0f} MB for {len(photos)}, at {many.seconds / len(photos):.3f} s each")
    report("peak, in MB", many.megabytes, most=1000)
    report("growth", many.megabytes / few.megabytes, most=1.1)


def write_files(files: Path) -> None:
    from captioning_parts import write_photos, write_videos

    write_photos(PHOTO, files, 160)
    write_videos(PHOTO, files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="medians are reported")
    given = parser.parse_args()
    start_up(given.repeats)
    folder(given.data, given.repeats)
    quality(given.data)
    with tempfile.TemporaryDirectory() as files:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_files, Path(files)).result()
        videos(Path(files), given.repeats)
        memory(Path(files))
    sys.exit("a target was missed" if missed else 0)


if __name__ == "__main__":
    main()
