"""An option that cannot apply, or a bad value, is refused in one line, and leaves no file."""

import logging
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import limner
from builders import paint, write_shots
from limner import CaptionJob, CaptionOptions, UsageError
from limner.cli import main


@pytest.fixture
def call(tmp_path, monkeypatch, capsys, image_model):
    """Runs a command line among a few small files, and gives its status and its messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LIMNER_LIBRARY", "library.db")
    monkeypatch.setattr("limner.cli.set_up_terminal", lambda: None)  # It would change later tests' logging.
    paint({"photos/a.png": "red", "photos/b.png": "blue"})
    write_shots(Path("film.mp4"), ("red", 1))
    Path("photos/a.txt").write_text("a red square")
    Path("results.csv").write_text("path,caption\nphotos/a.png,a square\n")
    Path("page.html").write_text('<img src="photos/a.png">')
    Path("vlm").mkdir()
    Path("vlm/config.json").write_text('{"vision_config": {}}')
    Path("tiny").symlink_to(image_model)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["limner", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, capsys.readouterr().err.splitlines()

    return run


CAPTION = "caption photos film.mp4 --model tiny"
SCORE = "score results.csv --references photos"
EVALUATE = "evaluate --data photos --model tiny --split all"
WRONG = {
    f"{CAPTION} --format xmp --sidecar-extension caption": "--sidecar-extension",
    f"{CAPTION} --sidecar-extension txt": "--sidecar-extension",
    f"{CAPTION} --min-segment 2 -o out.csv": "--min-segment",
    f"{CAPTION} --max-segment 30": "--max-segment",
    f"{CAPTION} --sample --beam 3 -o out.csv": "--beam",
    f"{CAPTION} --seed 0": "--seed",
    f"{CAPTION} --temperature 1": "--temperature",
    f"{CAPTION} --overwrite": "--overwrite",
    f"{CAPTION} --gender -o out.csv": "--gender",
    f"{CAPTION} --segments --batch-size 2": "--batch-size",
    f"{CAPTION} --format vtt --read": "--read",
    f"{CAPTION} --format sidecar --keywords 2 --keywords-only --max-words 3": "--max-words",
    f"{CAPTION} --keywords 0 --vocabulary photos/a.txt": "--keywords",
    f"{CAPTION} --prepend ''": "--prepend",
    f"{CAPTION} --prefix ' '": "--prefix",
    f"{CAPTION} --ban ,": "--ban",
    f"{CAPTION} --beam 0": "--beam",
    f"{CAPTION} --device abacus -o out.csv": "device",
    "caption photos --model vlm --gender --prompt Who?": "--gender",
    "caption photos --model vlm --batch-size 4": "--batch-size",
    "caption photos --model vlm --precision fp16": "--precision",
    f"caption photos --model vlm --sample --seed {2**32}": "--seed",
    "alt page.html --check --min-support 7": "--min-support",
    "alt page.html --check --model mfeam": "--model",
    "alt page.html --check --no-read": "--no-read",
    "alt page.html --check --quality fast": "--quality",
    "alt '' --check": "PATH",
    "index photos --model tiny --min-support 0": "--min-support",
    "index photos --model tiny --xmp --min-support nan": "--min-support",
    "index photos --model tiny --library ''": "--library",
    "index photos --model tiny --device abacus": "device",
    "index photos --model nothing": "no such model",
    "index '' --model tiny": "PATH",
    "search --duplicates -n 10": "-n",
    "search red --overwrite": "--overwrite",
    "search red --since 2024 --until 2023-12": "--since",
    "search red --folder a --folder b": "--folder",
    "search red -o photos --overwrite": "--output",
    "search red -o photos/a.png --overwrite": "--output",
    "search red -o library.db --overwrite": "--output",
    "correct '' words": "PATH",
    f"{SCORE} --samples 1000": "--samples",
    f"{SCORE} --seed 1": "--seed",
    f"{SCORE} --device auto": "--device",
    f"{SCORE} --metrics chair --tokenizer ptb": "--tokenizer",
    f"{SCORE} --metrics chair --instances gone.json": "--instances",
    f"{SCORE} --metrics bleu --caption-column text": "--caption-column",
    f"{SCORE} --against gone.csv": "--against",
    f"{EVALUATE} --keywords 3": "--keywords",
    f"{EVALUATE} --seed 3": "--seed",
    f"{EVALUATE} --metrics bleu --gender": "--gender",
    f"{EVALUATE} --data photos": "--data",
    "inspect photos --media-column file": "--media-column",
    "train mfeam-smoke --data photos --out run --init tiny --set init=gone": "--init",
    "train mfeam-smoke --data photos --out run --init ''": "--init",
    "explain photos/a.png --model tiny -o page.html/why.png": "--output",
    "export --model tiny --out ''": "--out is empty",
    "fetch --model vlm --text": "--text",
    "serve --model gone --api-key sesame --no-api-key": "--no-api-key",
    "serve --model gone --allow-host photos.example:8000": "--allow-host",
    "serve --model vlm --port 0 --batch-size 8": "--batch-size",
}


@pytest.mark.parametrize("line", WRONG)
def test_a_wrong_call_is_refused_in_one_line(call, line):
    before = set(Path().rglob("*"))
    status, messages = call(line)
    assert (status, len(messages)) == (2, 1), messages
    assert WRONG[line] in messages[0]
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize(
    "line",
    [
        "caption film.mp4 --model tiny --min-segment 1 -o film.vtt --overwrite",
        "caption film.mp4 --model tiny --max-segment 9 --format srt",
        f"{CAPTION} --format sidecar --sidecar-extension caption --overwrite",
        f"{CAPTION} --format sidecar --keywords 2 --keywords-only --max-words 5 --min-confidence 0.01",
        f"{CAPTION} --sample --seed 0",
        f"{EVALUATE} --metrics bleu --report report.html --seed 3 --tokenizer unicode",
    ],
)
def test_an_option_with_an_effect_is_taken(call, line):
    assert call(line)[0] == 0


def test_a_correction_may_be_empty_and_a_sheets_folder_is_made(call):
    for line in ("index photos --model tiny", "correct photos/a.png ''", "search red -o new/sheet.html"):
        assert call(line)[0] == 0


def test_gender_is_taken_where_the_model_can_obey_it():
    for others in ({}, {"style": "coco"}, {"check": False}, {"detail": True}):
        limner.load("mfeam").models.check(CaptionOptions(gender=True, **others))


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: CaptionOptions(sample=True, beam=2),
        lambda: CaptionOptions(prompt=" "),
        lambda: limner.load("tiny").caption("photos/a.png", sample=True, beam=2),
        lambda: limner.load("tiny").caption("photos/a.png", gender=True),
        lambda: limner.load("tiny").explain("photos/a.png", text="a square", beam=2),
        lambda: CaptionJob("photos", model="tiny", overwrite=True).run(),
        lambda: CaptionJob("photos", model="tiny", format="xmp", sidecar_extension="caption").run(),
        lambda: limner.Library("library.db").add("", model="tiny"),
        lambda: limner.evaluate("photos", "tiny", split="all", options=CaptionOptions(count=2)),
        lambda: limner.score_file("results.csv", "photos", device="cpu"),
    ],
)
def test_python_callers_are_refused_too(call, wrong):
    with pytest.raises(UsageError):
        wrong()


def test_videos_go_without_reading_and_one_warning_says_so(call, caplog):
    caplog.set_level(logging.WARNING, "limner")
    shutil.copy("film.mp4", "other.mp4")
    for paths, warnings in [(["photos/a.png"], 0), (["film.mp4", "photos/a.png", "other.mp4"], 1)]:
        caplog.clear()
        CaptionJob(paths, model="tiny", options=CaptionOptions(read=True), batch_size=1).run()
        assert caplog.text.count("--read is for images") == warnings
