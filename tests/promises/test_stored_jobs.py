"""Jobs of format 1 go on, and so does any job after the built-in models have been replaced.

Release 9648fb2 made jobs-1/. Each job had captioned p/a.png, b.png and c.png, and a person had corrected the
first caption. Then a.png and b.png were swapped, d.png was added, and the next run was killed while it
replaced its two logs: before the first of them, or between the two.
"""

import hashlib
import json
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import limner
from builders import COLOUR_CAPTIONS, paint, read_jsonl
from interruptions import Opening, run_until
from limner.datasets import read_results
from limner.store import model_folder
from limner.store.files import file_digest

HERE = Path(__file__).parent
PICTURES = {"p/a.png": "blue", "p/b.png": "red", "p/c.png": "black", "p/d.png": "white"}
CAPTIONS = {path: COLOUR_CAPTIONS[colour] for path, colour in PICTURES.items()} | {"p/b.png": "my flag"}


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(HERE / "version-2/mfeam-run/model", "mfeam-run")
    Path("p").mkdir()
    for path, colour in PICTURES.items():
        shutil.copy(HERE / f"version-2/pictures/train/{colour}.png", path)


def stored_job(name, **options):
    output = f"o.{name.partition('-')[0]}"
    shutil.rmtree(f".{output}.limner", ignore_errors=True)
    shutil.copytree(HERE / "jobs-1" / name, ".", dirs_exist_ok=True)
    return limner.CaptionJob("p", model="mfeam-run", output=output, **options)


def change_settings(output, **changes):
    state = json.loads((file := Path(f".{output}.limner/job.json")).read_text())
    state["settings"] |= changes
    file.write_text(json.dumps(state))


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("jobs-1/*")))
def test_a_killed_job_keeps_each_caption_with_its_picture(name):
    job = stored_job(name)
    assert str(job.run()) == "1 done, 3 skipped, 0 failed"
    assert read_results(job.output) == CAPTIONS
    assert {path.name for path in Path().glob(".*.limner/*")} - {"lock"} == {"progress.db"}
    paint({"p/a.png": "lime", "p/b.png": "lime"})  # It still knows which words are a person's.
    job.run()
    assert read_results(job.output) == CAPTIONS | {"p/a.png": COLOUR_CAPTIONS["lime"]}


def test_a_kill_during_the_migration_loses_nothing():
    opening, code = Opening(stored_job("csv-second-phase").output), ("store/migrations.py",)
    steps, _ = run_until(opening, files=code)
    expected = opening.run()
    assert len(expected[1]) == 3
    for step in range(steps, 0, -9):
        stored_job("csv-second-phase")
        assert run_until(opening, step, code)[1] == -signal.SIGKILL
        assert opening.run() == expected


def test_options_that_are_now_refused_are_not_asked_for():
    job = stored_job("jsonl-first-phase", options=limner.CaptionOptions(sample=True))
    change_settings(job.output, sample=True, beam=3, gender=True, prefix=" ")
    with pytest.raises(limner.UsageError, match=r"begun with sample = true, not the default\. "):
        limner.CaptionJob("p", model="mfeam-run", output=job.output).run()
    assert str(job.run()) == "1 done, 3 skipped, 0 failed"


@pytest.mark.parametrize("damaged", ["job.json", "journal.jsonl", "progress.db"])
def test_damaged_progress_is_refused_until_the_output_is_saved(damaged):
    job = stored_job("csv-first-phase")
    Path(".o.csv.limner", damaged).write_text("damaged\n" * 200)
    with pytest.raises(limner.DataError, match="progress is damaged"):
        job.run()
    summary = limner.CaptionJob("p", model="mfeam-run", output="o.csv", overwrite=True).run()
    assert (summary.done, "my flag" in summary.replaced_words.read_text()) == (4, True)


def test_a_newer_format_is_refused():
    (job := stored_job("csv-first-phase")).run()
    with closing(sqlite3.connect(".o.csv.limner/progress.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(limner.UsageError, match="format 99 is newer"):
        job.run()


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Call it to make the tiny models of a stored version the built-in ones."""

    def install(version):
        for name, source in {"mfeam": "mfeam-run/model", "uat": "uat-model"}.items():
            shutil.copytree(HERE / version / source, tmp_path / version / name)
        monkeypatch.setattr(model_folder, "PRETRAINED", tmp_path / version)

    return install


@pytest.mark.parametrize("model", [None, "mfeam"])
def test_a_job_goes_on_after_the_built_in_models_are_replaced(release, model):
    release("version-1")
    limner.CaptionJob("p/a.png", model=model, output="o.jsonl").run()
    before, fingerprint = read_jsonl("o.jsonl"), limner.load(model).models.fingerprint()
    release("version-2")
    assert limner.load(model).models.fingerprint() != fingerprint
    for other in ({"model": "uat"}, {"model": model, "quality": "fast"}):
        with pytest.raises(limner.UsageError, match="begun with model"):
            limner.CaptionJob("p", output="o.jsonl", **other).run()
    assert str(limner.CaptionJob("p", model=model, output="o.jsonl").run()) == "3 done, 1 skipped, 0 failed"
    assert read_jsonl("o.jsonl")[:1] == before


@pytest.mark.parametrize(
    ("stored", "model", "goes_on"),
    [
        ("mfeam+uat (b7149ae421dc)", None, True),
        ("mfeam+uat (f41a8f3de797)", None, True),
        ("mfeam (f681744c1abe)", "mfeam", True),
        ("uat (0d4a0aafe482)", "uat", True),
        ("mfeam+uat (80f12a879921)", None, False),  # at --quality fast
        ("mfeam (b49b945b4b22)", "mfeam", False),  # a user's own, in a folder of that name
    ],
)
def test_each_releases_built_in_models_are_recognised(release, stored, model, goes_on):
    release("version-2")
    change_settings(stored_job("jsonl-first-phase").output, model=stored)
    job = limner.CaptionJob("p", model=model, output="o.jsonl")
    if goes_on:
        assert job.run().skipped == 3
    else:
        with pytest.raises(limner.UsageError, match="begun with model"):
            job.run()


def test_the_logs_of_sidecars_are_carried_over(release, empty_cache):
    def write_log(folder, identity, length, line):
        name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:length]
        (empty_cache / folder).mkdir(parents=True)
        (empty_cache / folder / f"{name}.jsonl").write_text(json.dumps(line) + '\n{"path": "to')

    release("version-2")
    for name in "ab":
        Path(f"p/{name}.txt").write_text("Limner's")
    folder, settings = Path("p").absolute(), {"model": "mfeam (d5dae3ee0992)", "format": "sidecar"}
    write_log("jobs", [settings, ".txt", str(folder)], None, {"path": str(folder / "a.png")})
    entry = {"path": "b.png", "stamp": 1, "size": 1, "digest": "", "wrote": file_digest(Path("p/b.txt"))}
    write_log("sidecars", [str(folder), ".txt"], 16, entry)
    summary = limner.CaptionJob("p", model="mfeam", format="sidecar", overwrite=True).run()
    assert (str(summary), list(empty_cache.glob("*/*.jsonl"))) == ("3 done, 1 skipped, 0 failed", [])
