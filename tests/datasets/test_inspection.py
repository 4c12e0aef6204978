import json

from click.testing import CliRunner

import limner
from limner.cli import app


def shown(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False).stdout


def test_counts_gaps_and_leaks(tmp_path):
    for name, content in {"a": "same", "copy": "same", "b": "else", "c": "x", "d": "y"}.items():
        (tmp_path / f"{name}.jpg").write_text(content)
    rows = ["a.jpg,a dog,train", "a.jpg,,train", "copy.jpg,a dog runs,test", "b.jpg,cat,test"]
    rows += ["c.jpg,a bird,train", "c.jpg,a small bird sings,val", "d.jpg,,train", "gone\x1b.jpg,a fish,val"]
    (tmp_path / "captions.csv").write_text("\n".join(["image,caption,split", *rows]))
    assert json.loads(shown(tmp_path, "--json")) == {
        "format": "csv",
        "items": 4,
        "captions": 5,
        "splits": {"train": 2, "test": 2},
        "has_splits": True,
        "captions_only": False,
        "without_media": {"items": 1, "captions": 1, "splits": {"val": 1}},
        "caption_words": {"min": 1, "median": 2, "p95": 4, "max": 4},
        "caption_characters": {"min": 3, "median": 6, "p95": 18, "max": 18},
        "missing": ["gone\x1b.jpg"],
        "uncaptioned": ["d.jpg"],
        "empty_captions": ["a.jpg"],
        "leaks": [
            {
                "cause": "same id",
                "items": [{"id": "c.jpg", "split": "train"}, {"id": "c.jpg", "split": "val"}],
            },
            {
                "cause": "same content",
                "items": [{"id": "a.jpg", "split": "train"}, {"id": "copy.jpg", "split": "test"}],
            },
        ],
    }
    text = shown(tmp_path)
    assert "Missing media   1: gone\\x1b.jpg\n" in text
    assert "same content: a.jpg (train), copy.jpg (test)\n" in text


def test_clips_of_one_video_leak(tmp_path):
    (tmp_path / "AllVideoDescriptions.txt").write_text("a_b_1_5 x\na_b_7_9 y\na_c_1_5 z\n")
    (tmp_path / "train_list.txt").write_text("a_b_1_5\na_c_1_5\n")
    (tmp_path / "test_list.txt").write_text("a_b_7_9\n")
    [leak] = limner.inspect_dataset(tmp_path)["leaks"]
    assert (leak["cause"], [item["id"] for item in leak["items"]]) == (
        "same source video",
        ["a_b_1_5", "a_b_7_9"],
    )


def test_captions_without_any_media(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "captions": ["a", "b"]}\n{"id": 2, "captions": ["c"]}\n')
    text = shown(tmp_path / "a.jsonl")
    assert "Items           2 with a caption; it names no media\nCaptions        3\n" in text
    assert "none given, so by a hash of the id" in text
    assert "Missing media   none" in text
    (tmp_path / "a.csv").write_text("image,caption\na.jpg,x\n")
    assert "1 with a caption; none of their media was found" in shown(tmp_path / "a.csv")
