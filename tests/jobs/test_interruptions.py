"""Kills, torn lines and full disks."""

import io
import os
import random
import shutil
import signal
import subprocess
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pytest

from builders import COLOUR_CAPTIONS, paint, read_jsonl, write_shots
from interruptions import run_until
from limner import JobError, SegmentLengths
from limner.datasets import read_dataset, read_results
from limner.jobs.corrections import with_jsonl_corrections
from limner.jobs.inputs import file_key
from limner.jobs.progress import open_progress, progress_folder
from limner.jobs.results import Result
from limner.jobs.writers import JsonlWriter

JOBS = {
    "jsonl": {"output": "work/out.jsonl"},
    "csv": {"output": "work/out.csv"},
    "overwritten coco": {"output": "work/mine.json", "overwrite": True},
    "segments": {"output": "work/out.jsonl", "segments": SegmentLengths(0.2, 1)},
    "sidecar": {"format": "sidecar"},
    "overwritten sidecar": {"format": "sidecar", "overwrite": True},
    "xmp": {"format": "xmp"},
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_killed_at_random_points_ends_as_one_that_was_not(job, shown_files, name):
    write_shots(Path("photos/b2.mov"), ("red", 0.4), ("blue", 0.4), ("white", 0.4))
    for mine in ("photos/a.txt", "photos/mine.json"):
        Path(mine).write_text("mine")
    # One picture a batch, since the last digits of a confidence depend on the others.
    killable, generator = job("work", batch_size=1, **JOBS[name]), random.Random(name)

    job().run(io.StringIO())  # A first use also writes the model's graphs, which no later run does.
    shutil.copytree("photos", "work")
    steps, status = run_until(killable)
    expected, before = shown_files("work"), shown_files("photos").values()
    assert status == 0
    assert (expected["work/a.txt"] == b"mine") == (name != "overwritten sidecar")

    for _ in range(3):
        shutil.rmtree("work")
        shutil.copytree("photos", "work")
        assert run_until(killable, generator.randint(1, steps))[1] == -signal.SIGKILL
        run_until(killable, generator.randint(1, steps))  # the rerun is shorter, and may get through
        for path, content in shown_files("work").items():
            assert content in before or expected[path].startswith(content)
        assert run_until(killable)[1] == 0
        assert shown_files("work") == expected


@pytest.mark.parametrize("options", [{"format": "sidecar"}, {"output": "out.csv"}])
def test_a_job_that_overwrites_resumes_too(job, caplog, options):
    job(prepend="old", **options).run()
    Path("photos/b.png").write_text("junk")

    def press_control_c(record):
        raise KeyboardInterrupt

    caplog.handler.addFilter(press_control_c)
    with pytest.raises(KeyboardInterrupt):
        job(overwrite=True, **options).run()
    caplog.handler.removeFilter(press_control_c)
    assert str(job(overwrite=True, **options).run()) == "1 done, 1 skipped, 1 failed"
    assert job(overwrite=True, **options).run().done == 2


def test_an_output_torn_at_any_byte_gives_whole_files_only(tmp_path):
    results = [
        [{"path": "/a.jpg", "caption": "é"}],
        [{"path": "/b.mp4", "caption": "x", "start": start} for start in range(3)],
        [{"path": "/c.mp4", "caption": "y", "start": 0}],
    ]
    stored = {file_key(records[0]["path"]): Result(records) for records in results}
    parts = [JsonlWriter().document(records).encode() for records in results]
    ends = [end - 1 for end in accumulate(map(len, parts))]  # a line is whole without its line feed
    path, content = tmp_path / "out.jsonl", b"".join(parts)
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        found = [each.records for each in with_jsonl_corrections(stored, path).values()]
        assert found == results[: sum(end <= size for end in ends)]


@pytest.mark.parametrize("tail", [b"", b"\0" * 50])
def test_a_torn_last_line_is_done_again(job, photos, tail):
    job(output="out.jsonl").run()
    Path("out.jsonl").write_bytes(Path("out.jsonl").read_bytes()[:-20] + tail)
    assert str(job(output="out.jsonl").run()) == "1 done, 2 skipped, 0 failed"
    assert [(each["path"], each["caption"]) for each in read_jsonl("out.jsonl")] == list(photos.items())


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk.relative_to(tmp_path)
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize(
    "options", [{"output": "disk/out.jsonl"}, {"output": "disk/out.csv"}, {"format": "sidecar"}]
)
def test_a_full_disk_stops_the_job_and_loses_nothing(job, small_disk, options):
    page = os.sysconf("SC_PAGESIZE")
    word = "w" * (page // 3)  # so that the disk runs out in the middle of a line
    captions = paint({f"disk/{colour}.png": colour for colour in sorted(COLOUR_CAPTIONS)})
    filler = small_disk / ".filler"
    with filler.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(page))

    errors = []
    for _ in range(30):  # a page more each time, so that each write in turn meets a full disk
        try:
            summary = job("disk", prepend=word, **options).run()
            break
        except JobError as error:
            errors.append(str(error))
            os.truncate(filler, filler.stat().st_size - page)
    assert len(errors) >= 3
    assert all(": no space left on device; make room and run the same command" in error for error in errors)
    assert (summary.skipped >= 5, summary.failed) == (True, ())
    if "output" in options:
        written = read_results(options["output"])  # which refuses a file named twice
    else:
        written = {f"disk/{item.id}": "|".join(item.captions) for item in read_dataset("disk").items}
    assert written == {name: f"{word} {caption}" for name, caption in captions.items()}


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_a_kill_while_captions_change_places_loses_no_correction(job, photos, output):
    killable, code = job(output=f"work/{output}"), ("output_file.py",)
    killable.run()
    edited = Path(killable.output)
    edited.write_text(edited.read_text().replace(photos["photos/a.png"], "my flag"))
    paint({"photos/a.png": "blue", "photos/b.png": "red"})
    shutil.copytree("work", "before")
    steps, _ = run_until(killable, files=code)
    for step in range(steps, 0, -3):
        shutil.rmtree("work")
        shutil.copytree("before", "work")
        run_until(killable, step, code)
        assert killable.run().done == 0
        assert read_results(edited) == photos | {
            "photos/a.png": photos["photos/b.png"],
            "photos/b.png": "my flag",
        }


def test_progress_needs_no_shared_memory_which_a_network_disk_lacks(tmp_path):
    output = tmp_path / os.fsdecode(b"100% #1?\xff.csv")
    with open_progress(output, output, overwrite=False) as progress:
        progress.add("a.png", Result([{"path": "a.png"}]))
        names = {path.name for path in progress_folder(output).iterdir()}
    assert names == {"lock", "progress.db", "progress.db-wal"}
