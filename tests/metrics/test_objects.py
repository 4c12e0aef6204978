"""The naming rate and invented objects."""

import json

import pytest

import limner
from builders import paint, run_limner
from limner import DataError, UsageError
from limner.metrics.objects import names_any


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("Two Puppies play.", "puppy", True),
        ("A great-white shark.", "great white shark", True),
        ("Some knives.", "knife", True),
        ("A small café.", "cafe\u0301", True),
        ("Three firemen.", "fireman", True),
        ("A catfish.", "cat", False),
        ("A white and great shark.", "great white shark", False),
    ],
)
def test_a_name_counts_as_whole_words_singular_or_plural(text, name, expected):
    assert names_any(text, [name]) == expected


@pytest.mark.parametrize(
    ("caption", "reference", "share"),
    [
        ("A woman on a sofa.", "a lady sits on a couch", 0),
        ("A man with a dog and a frisbee.", "two men and their puppies", 100 / 3),
        ("A hot dog.", "a dog", 100),
        ("An orange cat.", "a kitten", 0),
        ("An orange on a table.", "an apple on a desk", 50),
        ("A baby elephant.", "an elephant", 0),
        ("A baby holding a teddy bear.", "a child and a bear", 50),
        ("A sunset.", "the sky", 0),
    ],
)
def test_an_object_is_invented_if_no_reference_has_a_word_for_it(caption, reference, share):
    scores = limner.score({"1": caption}, {"1": [reference]}, "chair")
    assert (scores["chair_i"], scores["chair_s"]) == (pytest.approx(share), 100 * (share > 0))


def test_instance_labels_add_to_the_references(tmp_path):
    files = {
        "results": [
            {"image_id": 1, "caption": "a cat on a table"},
            {"image_id": 2, "caption": "a bus and a car"},
        ],
        "references": {
            "annotations": [{"image_id": 1, "caption": "a cat"}, {"image_id": 2, "caption": "a bus"}]
        },
        "instances": {
            "images": [{"id": 1}, {"id": 2}],
            "categories": [{"id": 67, "name": "dining table"}],
            "annotations": [{"image_id": 1, "category_id": 67}],
        },
        "other": {"images": [{"id": 1}], "categories": [], "annotations": []},
    }
    results, references, instances, other = (tmp_path / f"{name}.json" for name in files)
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    assert limner.score_file(results, references, "chair")["chair_i"] == 50
    done = run_limner(
        "score", results, "--references", references, "--metrics", "chair", "--instances", instances, "--json"
    )
    assert [json.loads(done.stdout)[key] for key in ("chair_i", "chair_s")] == [25, 50]
    with pytest.raises(DataError, match="no image with the id 2"):
        limner.score_file(results, references, "chair", instances=other)
    with pytest.raises(DataError, match="not COCO instances"):
        limner.score_file(results, references, "chair", instances=references)
    with pytest.raises(UsageError, match="only the chair metric"):
        limner.score_file(results, references, "bleu", instances=instances)


def test_the_naming_rate_of_a_labelled_folder(image_model, tmp_path):
    paint({tmp_path / f"{name}.png": "red" for name in "abcd"})  # Each is captioned "a red square".
    rows = [
        {"file_name": "a.png", "exact": ["red square"], "general": ["shape"]},
        {"file_name": "b.png", "exact": ["tile"], "general": ["square"]},
        {"file_name": "c.png", "exact": "circle"},
        {"file_name": "d.png", "names": ["disc"]},
    ]
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    report = tmp_path / "report.html"
    done = run_limner(
        "evaluate",
        "--data",
        tmp_path,
        "--model",
        image_model,
        "--metrics",
        "naming",
        "--json",
        "--report",
        report,
    )
    assert [json.loads(done.stdout)[key] for key in ("names_subject", "names_kind", "items")] == [25, 50, 4]
    assert "Best by Names it" in report.read_text()

    (tmp_path / "labels.jsonl").write_text('{"file_name": "a.png", "exact": ["x"]}\n["b.png"]')
    with pytest.raises(DataError, match="line 2: the naming metric needs"):
        limner.evaluate(tmp_path, image_model, metrics="naming")
    with pytest.raises(UsageError, match="by itself"):
        limner.evaluate(tmp_path, image_model, metrics="naming,cider")
