"""Jobs that write to a stream or to one output file."""

import csv
import io
import json
import ntpath
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file, save_file

from builders import paint, read_jsonl, write_shots
from limner import CaptionOptions, MediaError, SegmentLengths, UsageError
from limner.cli import app
from limner.datasets import read_results
from limner.jobs import inputs

RED, BLUE = "a red square", "青い空と海"


def counts(summary):
    return summary.done, summary.skipped, len(summary.failed)


def printed(job):
    job.run(stream := io.StringIO())
    return stream.getvalue()


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_a_second_run_does_only_what_is_missing_and_retries_failures(job, photos, output):
    Path("photos/b.png").write_text("junk")
    assert counts(job(output=output).run()) == (2, 0, 1)
    added = paint({"photos/b.png": "blue", "photos/0.png": "red"})
    assert counts(job("./photos/", output=output).run()) == (2, 2, 0)
    assert list(read_results(output).items()) == sorted((photos | added).items())
    assert "not an image" not in Path(output).read_text()


def test_a_file_given_twice_appears_once_and_an_empty_folder_fails(job, photos):
    Path("empty").mkdir()
    summary = job(["./photos/b.png", "empty", "photos", "gone.png"], output="out.jsonl").run()
    assert [record["path"] for record in read_jsonl("out.jsonl")] == [
        "./photos/b.png",
        "empty",
        "photos/a.png",
        "photos/deep/c.png",
        "gone.png",
    ]
    assert list(map(str, summary.failed)) == [
        "empty: no images or videos in this folder",
        "gone.png: no such file",
    ]
    assert str(summary) == "3 done, 0 skipped, 2 failed"


def test_captions_of_files_that_are_no_longer_given_stay(job, photos):
    job(output="out.csv").run()
    more = paint({"more/d.png": "red"})
    job("more", output="out.csv").run()
    assert list(read_results("out.csv").items()) == list((photos | more).items())


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"options": CaptionOptions(beam=1)}, "beam = the default, not 1"),
        ({"options": CaptionOptions(raw=True)}, "raw"),
        ({"prepend": "ohwx"}, 'prepend = the default, not "ohwx"'),
        ({"append": "4k"}, "append"),
        ({"min_confidence": 0.1}, "min_confidence"),
        ({"segments": SegmentLengths()}, "segments"),
        ({"segments": SegmentLengths(frame_spacing=1)}, "frame_spacing"),
        ({"format": "csv"}, 'format = "jsonl", not "csv"|changed since'),
    ],
)
def test_other_options_are_refused(job, change, named):
    job(output="out.jsonl").run()
    before = Path("out.jsonl").read_bytes()
    with pytest.raises(UsageError, match=named):
        job(output="out.jsonl", **change).run()
    assert Path("out.jsonl").read_bytes() == before
    assert counts(job(output="out.jsonl", batch_size=1, device="cpu").run()) == (0, 3, 0)
    assert counts(job(output="out.jsonl", overwrite=True, **change).run()) == (3, 0, 0)


def test_a_retrained_model_is_another_model(job, image_model):
    shutil.copytree(image_model, "mine")
    job(model="mine", output="out.jsonl").run()
    weights = load_file("mine/model.safetensors")
    save_file(
        {name: values.copy() for name, values in weights.items()}, "mine/model.safetensors", {"run": "2"}
    )
    with pytest.raises(UsageError, match=r'begun with model = "mine \('):
        job(model="mine", output="out.jsonl").run()


def test_a_tree_may_move_but_the_same_names_from_another_folder_are_refused(job, tmp_path, monkeypatch):
    paint({"old/photos/a.png": "blue"})
    monkeypatch.chdir("old")
    job(output="out.jsonl").run()
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    assert counts(job(output="out.jsonl").run()) == (0, 1, 0)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=f"another working folder, {tmp_path.resolve()}/new. Run"):
        job(output="new/out.jsonl").run()


@pytest.mark.parametrize("output", ["notes.txt", "notes.jsonl"])
def test_a_foreign_file_is_kept(job, output, tmp_path):
    Path(output).write_text("mine")
    Path(output).chmod(0o600)
    with pytest.raises(UsageError, match="it exists and is not the output of a job"):
        job(output=output).run()
    with pytest.raises(MediaError, match="fotos: no such file"):
        job("fotos", output=output, overwrite=True).run()
    assert {path.name for path in tmp_path.iterdir()} == {output, "photos"}
    with pytest.raises(UsageError, match="abacus"):
        job(output=output, overwrite=True, device="abacus").run()
    with pytest.raises(UsageError, match="it exists"):
        job(output=output).run()
    assert Path(output).read_text() == "mine"
    job(output=output, overwrite=True).run()
    assert (len(Path(output).read_text().splitlines()), Path(output).stat().st_mode & 0o777) == (3, 0o600)


def test_corrections_by_hand_are_never_lost(job):
    for output in map(Path, ["out.csv", "out.jsonl"]):
        job(output=output).run()
        output.write_text(output.read_text().replace(RED, "my flag").rstrip())
    paint({"photos/new.png": "red"})
    assert [counts(job(output=name).run()) for name in ("out.csv", "out.jsonl")] == [(1, 3, 0)] * 2
    assert [read_results(name)["photos/a.png"] for name in ("out.csv", "out.jsonl")] == ["my flag"] * 2
    Path("out.jsonl").write_text("my notes")
    with pytest.raises(UsageError, match="line 1: not one of Limner's results"):
        job(output="out.jsonl").run()


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_deleting_the_output_starts_again(job, output):
    job(output=output).run()
    Path(output).unlink()
    assert counts(job(output=output, prepend="new").run()) == (3, 0, 0)


def test_a_file_with_no_names_in_it_is_for_one_input(job):
    job("photos/a.png", output="out.txt").run()
    with pytest.raises(UsageError, match="input = "):
        job("photos/b.png", output="out.txt").run()
    assert Path("out.txt").read_text() == RED + "\n"


def test_results_are_written_as_they_come_and_a_second_job_is_kept_out(job, caplog):
    """The warning about b.png stops the first job midway, long enough to look."""
    Path("photos/b.png").write_text("junk")
    Path("link.jsonl").symlink_to("out.jsonl")
    seen = []

    def look(record):
        for output in ("out.jsonl", "link.jsonl"):
            with pytest.raises(UsageError, match="another job is writing it"):
                job(output=output, overwrite=True).run()
        seen.append(read_results("out.jsonl"))

    caplog.handler.addFilter(look)
    try:
        job(output="out.jsonl").run()
    finally:
        caplog.handler.removeFilter(look)
    assert seen == [{"photos/a.png": RED}]


def test_doubtful_captions_are_listed_and_not_written(job, caplog):
    summary = job(output="out.jsonl", min_confidence=1).run()
    assert counts(summary) == (0, 3, 0)
    assert summary.doubtful[0]["caption"] == RED
    assert "photos/a.png: left unwritten, with confidence 0." in caplog.text
    assert RED not in Path("out.jsonl").read_text()
    assert read_jsonl("out.jsonl")[0]["skipped"] == "confidence below 1"

    low, *_, high = sorted(record["confidence"] for record in summary.doubtful)
    summary = job(output="some.csv", min_confidence=(low + high) / 2).run()
    assert 0 < summary.done == len(read_results("some.csv")) == 3 - len(summary.doubtful) < 3


@pytest.mark.parametrize(
    ("prepend", "append", "expected"),
    [("ohwx", "at night", f"ohwx {RED} at night"), ("ohwx, ", ", 4k", f"ohwx, {RED}, 4k")],
)
def test_fixed_text_round_a_caption(job, prepend, append, expected):
    assert printed(job("photos/a.png", prepend=prepend, append=append)) == expected + "\n"


def test_coco_ids_are_paths_from_the_folder(job, tmp_path):
    results = json.loads(printed(job(tmp_path / "photos", format="coco")))
    assert [result["image_id"] for result in results] == ["a.png", "b.png", "deep/c.png"]


def test_segments_in_each_format(job):
    write_shots(Path("photos/film.mov"), ("red", 3), ("blue", 2.4))
    film = ["photos/a.png", "photos/film.mov"]
    assert printed(job(film, segments=SegmentLengths())).splitlines() == [
        f"photos/a.png\t{RED}",
        f"photos/film.mov\t00:00:00.000\t00:00:03.000\t{RED}",
        f"photos/film.mov\t00:00:03.000\t00:00:05.400\t{BLUE}",
    ]
    rows = csv.DictReader(io.StringIO(printed(job(film, segments=SegmentLengths(), format="csv"))))
    assert [(row["start"], row["end"]) for row in rows] == [("", ""), ("0.0", "3.0"), ("3.0", "5.4")]
    job(film, segments=SegmentLengths(), output="out.jsonl").run()
    assert list(read_jsonl("out.jsonl")[1]) == [
        "path",
        "kind",
        "caption",
        "confidence",
        "model",
        "start",
        "end",
    ]

    job("photos/film.mov", output="out.srt").run()
    expected = f"1\n00:00:00,000 --> 00:00:03,000\n{RED}\n\n2\n00:00:03,000 --> 00:00:05,400\n{BLUE}\n\n"
    assert Path("out.srt").read_text() == printed(job("photos/film.mov", format="srt")) == expected
    assert counts(job(format="srt").run()) == (1, 3, 0)
    assert Path("photos/film.srt").read_text() == expected
    assert "an image has no times" in job("photos/a.png", format="vtt").run().failed[0].cause


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"paths": []}, "at least one"),
        ({"format": "xml"}, "unknown format"),
        ({"format": "coco", "segments": SegmentLengths()}, "no place for segments"),
        ({"format": "sidecar", "output": "a.txt"}, "leave out --output"),
        ({"output": "a.vtt"}, "leave out --output"),
        ({"output": "photos"}, "not a regular file"),
        ({"output": "photos/a.png", "overwrite": True}, "names a picture"),
        ({"min_confidence": float("nan")}, "from 0 to 1"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"workers": 2}, "give --cluster"),
        *(({"sidecar_extension": name}, "cannot be") for name in ("", "../x", "PNG", "xmp")),
    ],
)
def test_wrong_calls(job, wrong, message):
    with pytest.raises(UsageError, match=message):
        job(**wrong).run()


def test_the_command_passes_its_options_on(photos, image_model):
    def run(line):
        return CliRunner().invoke(app, ["caption", "--model", str(image_model), *line.split()])

    assert (
        run("photos --format sidecar --sidecar-extension .caption --prepend ohwx --append 4k").exit_code == 0
    )
    assert Path("photos/a.caption").read_text() == f"ohwx {RED} 4k\n"
    write_shots(Path("film.mov"), ("red", 1), ("blue", 1))
    assert len(run("film.mov --segments").stdout.splitlines()) == 1
    assert len(run("film.mov --segments --min-segment 0.5").stdout.splitlines()) == 2
    assert run("photos -o out.csv --beam 2").exit_code == 0
    assert "beam = 2, not the default" in str(run("photos -o out.csv").exception)


@pytest.mark.parametrize("key", ["caption", "text"])
def test_what_a_person_adds_to_a_failure_is_kept(job, key):
    Path("photos/bad.png").write_text("junk")
    job(output="out.jsonl").run()
    edited = Path("out.jsonl").read_text().replace('"error"', f'"{key}": "Mine", "error"')
    Path("out.jsonl").write_text(edited)
    assert (counts(job(output="out.jsonl").run()), Path("out.jsonl").read_text()) == ((0, 4, 0), edited)


@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize(
    "typed",
    ['"Mine}', '"Mine",}', '"My "own" words"}', '"Mine, "kind": "image"', "Mine, at last", '"Mine"}}'],
)
def test_a_typo_in_the_last_line_is_named_and_kept(job, typed, ending):
    job(output="out.jsonl").run()
    lines = Path("out.jsonl").read_text().splitlines()
    edited = "\n".join([*lines[:-1], f'{{"path": "photos/deep/c.png", "caption": {typed}{ending}'])
    Path("out.jsonl").write_text(edited)
    with pytest.raises(UsageError, match="line 3"):
        job(output="out.jsonl").run()
    assert Path("out.jsonl").read_text() == edited


@pytest.mark.parametrize(
    ("paths", "exclude", "left"),
    [
        ("photos", "B.*", "ac"),
        ("photos", ["deep", "a.png"], "b"),
        ("photos", "deep/", "ab"),
        ("photos", "./photos/deep/*", "ab"),
        ("photos", "photos", "abc"),
        ("photos", "*.png", ""),
        (["photos/a.png", "photos/b.png"], "*a.png", "b"),
    ],
)
def test_excluded_files_are_left_out(job, paths, exclude, left):
    assert not job(paths, exclude=exclude, format="sidecar").run().failed
    assert "".join(sorted(path.stem for path in Path("photos").rglob("*.txt"))) == left


def test_paths_on_two_windows_drives(monkeypatch):
    monkeypatch.setattr(inputs, "os", SimpleNamespace(path=ntpath))
    monkeypatch.setattr(inputs, "is_folder", lambda path: True)
    root = inputs.common_folder(["C:\\photos", "D:\\more"])
    assert inputs.relative_path("C:\\photos\\a.jpg", root) == "a.jpg"
    assert inputs.relative_path("D:\\more\\a.jpg", root) == "D:\\more\\a.jpg"
