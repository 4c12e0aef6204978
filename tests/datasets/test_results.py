import json

import pytest

from limner import DataError
from limner.datasets import match_results, read_dataset, read_results

NAMES = {42: "COCO_val2014_000000000042.jpg", 2: "cats/1.jpg", 3: "dogs/1.jpg", 4: "dogs/rex.jpg"}


@pytest.fixture
def references(tmp_path):
    images = [{"id": key, "file_name": name} for key, name in NAMES.items()]
    annotations = [{"image_id": key, "caption": "x"} for key in NAMES]
    (tmp_path / "references.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return read_dataset(tmp_path / "references.json", find_media=False)


@pytest.mark.parametrize(
    "content",
    [
        '[{"image_id": 42, "caption": "a\\tdog |||"}, {"image_id": "7", "caption": ""}]',
        '{"path": "42", "caption": "a\\tdog |||"}\n'
        '{"path": "8", "error": "bad"}\n{"path": "7", "caption": ""}\n',
        "path,kind,caption,error\n42,image,a\tdog |||,\n8,,,bad\n7,image,,\n",
    ],
)
def test_results_in_each_format(tmp_path, content):
    (tmp_path / "results").write_text(content)
    assert read_results(tmp_path / "results") == {"42": "a\tdog |||", "7": ""}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "no results"),
        (
            '[{"image_id": 42, "caption": "a"}, {"image_id": "42", "caption": "b"}]',
            "more than one result for 42",
        ),
    ],
)
def test_no_results_and_duplicates_are_errors(tmp_path, content, message):
    (tmp_path / "results").write_text(content)
    with pytest.raises(DataError, match=message):
        read_results(tmp_path / "results")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("42", "42"),
        ("x/000000000042.png", "42"),
        ("/home/cats/1.jpg", "2"),
        ("rex.jpg", "4"),
        ("rex.png", "4"),
    ],
)
def test_a_result_matches_by_id_then_path_then_name(references, name, expected):
    [(item, _)] = match_results({name: "x"}, references)
    assert item.id == expected


def test_empty_references_are_named(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("id,caption\n1,a dog\n1,\n")
    match_results({"1": "x"}, read_dataset(tmp_path / "a.csv"))
    assert "1 with an empty caption, which is ignored: 1" in caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.jpg"], "could be 2 or 3"),
        (["9", "4", "z.jpg"], "no references for 9, z.jpg"),
        (["4", "rex"], "both for 4"),
    ],
)
def test_results_that_do_not_match_are_named(references, names, message):
    with pytest.raises(DataError, match=message):
        match_results(dict.fromkeys(names, "x"), references)
