"""Pictures that change or move between two runs of a job, and outputs that a person edits."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from builders import COLOUR_CAPTIONS, Shuffler, paint, read_jsonl, write_shots
from interruptions import run_until
from limner import CaptionOptions, SegmentLengths, UsageError
from limner.datasets import read_results

RED, BLUE, WHITE = (COLOUR_CAPTIONS[each] for each in ("red", "blue", "white"))


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def swap(one, other):
    Path(one).rename("aside")
    Path(other).rename(one)
    Path("aside").rename(other)


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_a_changed_file_is_done_again_and_a_moved_one_takes_its_correction_along(job, output):
    job(output=output).run()
    edit(output, RED, "my flag")
    swap("photos/a.png", "photos/b.png")
    paint({"photos/deep/c.png": "white"})
    assert job(output=output).run().done == 1
    Path("photos/b.png").rename("photos/z.png")
    assert job(output=output).run().done == 0
    assert read_results(output) == {
        "photos/a.png": BLUE,
        "photos/deep/c.png": WHITE,
        "photos/z.png": "my flag",
    }


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_a_correction_stays_when_its_picture_is_replaced_with_a_warning(job, output, caplog):
    job(output=output).run()
    edit(output, RED, "my flag")
    paint({"photos/a.png": "white"})
    job(output=output).run()
    assert read_results(output)["photos/a.png"] == "my flag"
    assert "photos/a.png: it has changed, but its caption may be a person's" in caplog.text


@pytest.mark.parametrize(("output", "seed"), [("out.jsonl", 0), ("out.csv", 1)])
def test_after_any_shuffling_and_kills_each_file_has_its_own_caption(job, output, seed):
    files, killable = Shuffler("work", seed), job("work", output=output)
    steps, _ = run_until(killable)
    for _ in range(4):
        for _ in range(3):
            files.step()
        run_until(killable, files.random.randint(1, steps))
        files.step()
        killable.run()
        found = read_results(output)
        assert {path: found[path] for path in files.contents} == {
            path: COLOUR_CAPTIONS[colour] for path, (_, colour) in files.contents.items()
        }


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "utf-8"), ("\t", "utf-16")])
def test_a_table_that_a_spreadsheet_sorted_and_saved_keeps_its_corrections(job, photos, delimiter, encoding):
    Path("photos/junk.png").write_text("junk")
    keyed = job(output="out.csv", options=CaptionOptions(keywords=2))
    keyed.run()
    rows = list(csv.DictReader(io.StringIO(Path("out.csv").read_text())))
    rows[0] |= {"caption": 'Zoë; "my" flag,\nat home', "keywords": "flag, Zoë"}
    rows[-1] |= {"caption": "a scan that is broken"}
    with Path("out.csv").open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(row for row in reversed(rows) if row["path"] != "photos/b.png")
    assert [str(keyed.run()) for _ in range(2)] == [
        "1 done, 3 skipped, 0 failed",
        "0 done, 4 skipped, 0 failed",
    ]
    assert read_results("out.csv") == photos | {
        "photos/a.png": rows[0]["caption"],
        "photos/junk.png": "a scan that is broken",
    }
    first, _, untouched, _ = csv.DictReader(io.StringIO(Path("out.csv").read_text()))
    assert (first["keywords"], first["confidence"], untouched) == ("flag, Zoë", "", rows[2])


def test_a_corrected_segment_stays(job):
    film = job(
        write_shots(Path("film.mov"), ("red", 0.4), ("blue", 0.4)),
        output="out.csv",
        segments=SegmentLengths(0.2, 1),
    )
    film.run()
    edit("out.csv", BLUE, "the sea")
    film.run()
    assert [row["caption"] for row in csv.DictReader(io.StringIO(Path("out.csv").read_text()))] == [
        RED,
        "the sea",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: [lines[0] + ",note", lines[1] + ",mine"], "a new column, note"),
        (lambda lines: [*lines, "elsewhere.png,image,mine"], "line 5: the job has no such file"),
        (
            lambda lines: [*lines, "photos/a.png,image,a second caption"],
            "gained or lost a row for photos/a.png",
        ),
    ],
)
def test_an_edit_that_would_be_lost_is_refused(job, change, message):
    job(output="out.csv").run()
    Path("out.csv").write_text(edited := "\n".join(change(Path("out.csv").read_text().splitlines())))
    with pytest.raises(UsageError, match=message):
        job(output="out.csv").run()
    assert Path("out.csv").read_text() == edited


@pytest.mark.parametrize("folder", ["photos", "moved"])
@pytest.mark.parametrize(("form", "suffix"), [("sidecar", "txt"), ("xmp", "xmp")])
def test_a_changed_picture_gets_a_new_sidecar_unless_a_person_edited_it(job, form, suffix, folder):
    job(format=form).run()
    edit(f"photos/b.{suffix}", BLUE, "mine")
    swap("photos/a.png", "photos/b.png")
    Path("photos/deep/c.png").touch()
    Path("photos").rename(folder)
    again = replace(job(format=form), paths=folder)
    assert [again.run().done for _ in range(2)] == [1, 0]
    ours, theirs = (Path(folder, f"{name}.{suffix}").read_text() for name in "ab")
    assert (BLUE in ours, RED in ours, "mine" in theirs) == (True, False, True)


@pytest.mark.parametrize(("form", "suffix"), [("sidecar", "txt"), ("xmp", "xmp")])
def test_a_changed_picture_whose_new_caption_is_doubtful_loses_the_old_one(job, form, suffix):
    job(format=form).run()
    edit(f"photos/b.{suffix}", BLUE, "mine")
    swap("photos/a.png", "photos/b.png")
    assert len(job(format=form, min_confidence=1).run().doubtful) == 1
    left = "".join(each.read_text() for each in Path("photos").glob(f"[ab].{suffix}"))
    assert (RED in left, "mine" in left) == (False, True)


def test_a_persons_sidecar_that_reads_like_one_of_limners_elsewhere_is_kept(job):
    job(format="sidecar").run()
    paint({"other/a.png": "blue"})
    Path("other/a.txt").write_bytes(Path("photos/a.txt").read_bytes())
    assert replace(job(format="sidecar"), paths="other").run().done == 0


@pytest.mark.parametrize("options", [{}, {"segments": SegmentLengths(0.2, 1)}])
def test_a_file_that_crashes_its_decoder_fails_alone(job, photos, crashing_decoder, options):
    paint({"photos/crash.png": "red"})
    assert str(job(output="out.jsonl", **options).run()) == "3 done, 0 skipped, 1 failed"
    records = {each["path"]: each.get("caption") or each["error"] for each in read_jsonl("out.jsonl")}
    assert records.pop("photos/crash.png").startswith("it crashed the decoder")
    assert records == photos
    assert str(job(format="xmp").run()) == "3 done, 0 skipped, 1 failed"


def test_a_file_that_is_moved_over_another_loses_neither_correction(job):
    job(output="out.jsonl").run()
    edit("out.jsonl", RED, "my flag")
    edit("out.jsonl", json.dumps(BLUE), '"my sea"')
    Path("photos/a.png").replace("photos/b.png")
    job(output="out.jsonl").run()
    assert {"my flag", "my sea"} <= {*read_results("out.jsonl").values()}


def test_a_table_whose_accents_were_saved_apart_is_still_read(job):
    Path("photos/a.png").rename("photos/\u00e9.png")
    job(output="out.csv").run()
    edit("out.csv", "\u00e9", "e\u0301")
    assert str(job(output="out.csv").run()) == "0 done, 3 skipped, 0 failed"
