"""The command as a real process."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import limner
from builders import run_limner


def test_a_lone_file_gives_a_bare_caption(image_model, images):
    limner.fetch(image_model)  # A first use would also say that it prepares the model.
    done = run_limner("caption", images[0] / "train/blue.png", "--model", image_model, "--beam", 1)
    assert (done.returncode, done.stdout, done.stderr) == (0, "青い空と海\n", "")


@pytest.fixture
def mixed_folder(tmp_path, images):
    (tmp_path / "in/deep").mkdir(parents=True)
    for name in (
        "a.png",
        "deep/no extension",
        "line\nbreak\x1b.png",
        os.fsdecode(b"z\xff.png"),
        ".hidden.png",
    ):
        shutil.copy(images[0] / "train/red.png", tmp_path / "in" / name)
    (tmp_path / "in/b.jpg").write_text("junk")
    (tmp_path / "in/c.pdf").write_text("%PDF-1.4")
    (tmp_path / "in/notes.txt").write_text("not media")
    (tmp_path / "in/deep/loop").symlink_to(tmp_path / "in")
    return tmp_path


def test_a_bad_file_gets_one_line_and_the_others_go_on(image_model, mixed_folder):
    done = run_limner("caption", "in", "gone.png", "--model", image_model, cwd=mixed_folder)
    assert done.returncode == 1
    names = ["in/a.png", "in/deep/no extension", "in/line\\nbreak\\x1b.png", "in/z\\udcff.png"]
    assert done.stdout.splitlines() == [f"{name}\ta red square" for name in names]
    assert done.stderr.splitlines() == [
        "error: in/b.jpg: not an image or a video",
        "error: in/c.pdf: PDF is not supported; export its pages as PNG",
        "error: gone.png: no such file",
        "4 done, 0 skipped, 3 failed",
    ]


def test_jsonl_has_a_line_for_each_input_in_order(image_model, mixed_folder):
    done = run_limner("caption", "in", "--model", image_model, "--format", "jsonl", cwd=mixed_folder)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(records) == 6
    assert all((mixed_folder / record["path"]).exists() for record in records)
    assert list(records[0]) == ["path", "kind", "caption", "confidence", "model"]
    assert records[1] == {"path": "in/b.jpg", "error": "not an image or a video"}


def test_evaluate_equals_caption_then_score(video_model, clips, tmp_path):
    results = tmp_path / "results.jsonl"
    results.write_text(run_limner("caption", clips[0], "--model", video_model, "--format", "jsonl").stdout)
    options = ("--metrics", "bleu,cider", "--json")
    scored = json.loads(run_limner("score", results, "--references", clips[0], *options).stdout)
    evaluated = json.loads(
        run_limner("evaluate", "--data", clips[0], "--model", video_model, *options).stdout
    )
    assert evaluated.pop("signature").startswith(scored.pop("signature") + "|split:train|model:")
    assert scored == evaluated
    assert (scored["items"], scored["bleu_4"], "rouge_l" in scored) == (4, pytest.approx(100), False)


def test_train_prints_where_the_model_is(images, tmp_path):
    done = run_limner(
        "train", "uat-smoke", "--data", images[0], "--out", tmp_path, "--set", "train.max_steps=2"
    )
    assert done.returncode == 0
    assert done.stdout.split("\t")[0] == str(tmp_path / "model")
    assert "Step 2, cross-entropy: CIDEr" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("caption a.jpg --model nothing", 2, "nothing: no such model"),
        ("caption a.jpg --segments --format xmp", 2, "xmp has no place for segments"),
        ("inspect .", 1, ".: no captions found"),
        ("train mfeam-smoke --data . --out x --set train.epoch=1", 2, "the nearest is train.epochs"),
        (
            "evaluate --data {data} --model {model} --split val",
            2,
            "no val split; choose --split from train (6)",
        ),
        ("score gone.json --references {data}", 1, "gone.json: no such file"),
        ("score gone.json", 2, "give --references"),
        ("evaluate --data {data} --report gone/a.html", 2, "its folder does not exist"),
        ("score gone.json --references {data} --metrics blue", 2, "unknown metric"),
    ],
)
def test_an_expected_failure_is_one_line(tmp_path, image_model, images, arguments, status, message):
    done = run_limner(
        *(word.format(model=image_model, data=images[0]) for word in arguments.split()), cwd=tmp_path
    )
    assert (done.returncode, done.stdout) == (status, "")
    [line] = done.stderr.splitlines()
    assert message in line


def test_intervals_a_paired_test_and_per_item_scores(tmp_path):
    (tmp_path / "truth.csv").write_text("id,caption\n" + "".join(f"{n},word{n} here\n" for n in range(20)))
    (tmp_path / "other.csv").write_text("id,caption\n" + "".join(f"{n},wrong here\n" for n in range(20)))
    command = [
        "score",
        "truth.csv",
        "--references",
        "truth.csv",
        "--metrics",
        "rouge_l",
        "--against",
        "other.csv",
    ]
    command += ["--intervals", "--diagnostics", "--per-item", "items.jsonl", "--samples", "99"]
    summary = json.loads(run_limner(*command, "--json", cwd=tmp_path).stdout)
    assert summary["intervals"] == {"rouge_l": [100, 100]}
    assert summary["comparison"]["rouge_l"] == {
        "baseline": 50,
        "difference": 50,
        "interval": [50, 50],
        "p_value": 0.01,
    }
    assert summary["diagnostics"]["mean_words"] == 2
    assert summary["signature"].endswith("|samples:99|seed:0")
    first = json.loads((tmp_path / "items.jsonl").read_text().splitlines()[0])
    assert first == {"id": "0", "caption": "word0 here", "rouge_l": 100}
    table = run_limner(*command, cwd=tmp_path).stdout
    assert "100.0  (100.0 to 100.0)  against  50.0: +50.0 (+50.0 to +50.0), p = 0.01" in table


def test_per_item_scores_never_replace_an_input(tmp_path):
    (tmp_path / "a.jsonl").write_text(content := '{"id": 1, "caption": "x"}')
    done = run_limner("score", "a.jsonl", "--references", "a.jsonl", "--per-item", "./a.jsonl", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "a.jsonl").read_text()) == (2, content)


def test_version():
    assert run_limner("--version").stdout == f"limner {limner.__version__}\n"


def test_scoring_imports_no_torch(tmp_path):
    (tmp_path / "a.csv").write_text("id,caption\n1,a dog\n2,a cat\n")
    command = [sys.executable, "-X", "importtime", "-m", "limner", "score", "a.csv", "--references", "a.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "transformers", "av"}
