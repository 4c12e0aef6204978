"""Files that could be read wrongly with no sign of it: each gives the right value, or says what is wrong."""

import json
import os
import sys

import pytest

from builders import paint, run_limner
from limner import DataError
from limner.datasets import match_results, read_dataset, read_results
from limner.datasets.inspection import inspect_dataset
from limner.jobs.writers import CsvWriter


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def captions_of(folder, content):
    dataset = read_dataset(write(folder, {"captions": content}) / "captions")
    return {item.id: list(item.captions) for item in dataset.items}


def table_of(names):
    return "path,caption\n" + "".join(f"{name},x\n" for name in names)


@pytest.mark.parametrize(
    ("expected", "files"),
    [
        ({"train/1.jpg": None, "test/1.jpg": "test/1.jpg"}, ["test/1.jpg"]),
        ({"cats/1.jpg": None}, ["dogs/1.jpg"]),
        ({"cat_images/1.jpg": None}, ["dog_images/1.jpg"]),
        ({"train/images/1.jpg": None}, ["test/images/1.jpg"]),
        ({"/old/train/images/1.jpg": None}, ["test/images/1.jpg"]),
        ({"2023/may/1.jpg": None}, ["2024/may/1.jpg"]),
        ({"cats/1.jpg": None, "dogs/1.jpg": None}, ["images/1.jpg"]),
        ({"cats/1.jpg": None, "1.jpg": "1.jpg"}, ["1.jpg"]),
        ({"/old/dogs/1.jpg": "new/dogs/1.jpg"}, ["new/dogs/1.jpg", "new/cats/1.jpg"]),
        ({"/home/me/Pictures/1.jpg": "holiday/1.jpg"}, ["holiday/1.jpg"]),
        ({"dogs/1.jpg": "images/1.jpg"}, ["images/1.jpg"]),
        ({"dogs/1.jpg": "1.jpg"}, ["1.jpg"]),
        ({"validation/1.jpg": "val_images/1.jpg"}, ["val_images/1.jpg"]),
        ({"val2014/000000000042.jpg": "merged/000000000042.jpg"}, ["merged/000000000042.jpg"]),
        ({"/data/upload/3/0badcafe-dog.jpg": "dog.jpg"}, ["dog.jpg"]),
    ],
)
def test_a_file_is_taken_only_from_a_folder_that_fits(tmp_path, caplog, expected, files):
    dataset = read_dataset(write(tmp_path, {"a.csv": table_of(expected), **dict.fromkeys(files, "")}))
    found = {item.id: item.path and item.path.relative_to(tmp_path).as_posix() for item in dataset.items}
    assert found == expected
    assert ("counted as missing" in caplog.text) == (None in expected.values())


@pytest.mark.parametrize(
    "name", ["train/1.jpg", "train/1.png", "/x/train/1.jpg", "cats/2.jpg", "cats/2.png", "test/2.png"]
)
def test_a_result_is_not_scored_against_another_folder(tmp_path, name):
    references = read_dataset(write(tmp_path, {"a.csv": table_of(["test/1.jpg", "dogs/2.jpg"])}))
    with pytest.raises(DataError, match=f"no references for {name}"):
        match_results({name: "x"}, references)


def test_a_result_heeds_the_folder_of_a_metadata_file(tmp_path):
    references = read_dataset(write(tmp_path, {"test/metadata.csv": table_of(["1.jpg"])}))
    assert match_results({"set/test/1.jpg": "x"}, references)[0][0].id == "test/1.jpg"
    with pytest.raises(DataError, match="in another folder"):
        match_results({"set/train/1.jpg": "x"}, references)


def test_one_id_for_two_files_makes_two_items(tmp_path, caplog):
    captions = captions_of(tmp_path, "image_id,path,caption\n1,a/1.jpg,x\n1,b/1.jpg,y\n1,a/1.jpg,z\n")
    assert captions == {"1 (a/1.jpg)": ["x", "z"], "1 (b/1.jpg)": ["y"]}
    assert "one id is given to different files" in caplog.text


@pytest.mark.parametrize("names", [["a.jpg", "b c.jpg", "d.jpg"], ["1", "2", "3"], ["one", "two", "three"]])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "captions", [['"Open', "a door", 'a 7"'], ['"Open', "a door", "a key"], ["a", "b", '"c']]
)
def test_stray_quotes_in_a_tsv_join_no_rows(tmp_path, names, order, captions):
    rows = [("image", "caption"), *zip(names, captions, strict=True)]
    content = "".join("\t".join(row[::order]) + "\n" for row in rows)
    assert captions_of(tmp_path, content) == {name: [caption] for name, caption in rows[1:]}


def test_a_quoted_cell_in_a_tsv_may_still_hold_lines(tmp_path):
    content = 'image\tcaption\na.jpg\t"one\ntwo\tthree"\nb.jpg\tfour\n'
    assert captions_of(tmp_path, content) == {"a.jpg": ["one\ntwo\tthree"], "b.jpg": ["four"]}


def test_stray_quotes_in_a_csv_are_an_error(tmp_path):
    with pytest.raises(DataError, match=r"line 2: a quotation mark is left open.*b\.jpg"):
        captions_of(tmp_path, 'image,caption\na.jpg,"Open\nb.jpg,a 7"\n')


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("['a, b', \"it's\"]", ["a, b", "it's"]),
        ("['a' 'b'\n 'c']", ["a", "b", "c"]),
        ('["caf\\u00e9", "\\ud83d\\udc15"]', ["café", "🐕"]),
        ("('a', 'b')", ["a", "b"]),
        ("array(['a', 'b'], dtype=object)", ["a", "b"]),
        ("[np.str_('a'), np.str_('b'), nan]", ["a", "b"]),
        ("[music] a band", ["[music] a band"]),
        ("['Stop'] is on the sign", ["['Stop'] is on the sign"]),
    ],
)
def test_a_printed_list_is_several_captions(tmp_path, cell, expected):
    quoted = cell.replace('"', '""')
    assert captions_of(tmp_path, f'id,text\n1,"{quoted}"\n') == {"1": expected}
    assert captions_of(tmp_path, [{"id": 1, "caption": cell}]) == {"1": expected}


@pytest.mark.parametrize("cell", ["['a' ... 'z']", "['a dog' 'a c..."])
def test_a_shortened_list_is_an_error(tmp_path, cell):
    with pytest.raises(DataError, match=r"line 2: the list .* was shortened"):
        captions_of(tmp_path, f"id,text\n1,{cell}\n")


@pytest.mark.parametrize(
    ("text", "count", "warning"),
    [
        ("# Dog\nIt runs.", 1, "read as one caption"),
        ("A dog has\n- a tail\n- a nose", 1, "read as one caption"),
        ("A dog runs. It is wet.\n\nThe light is low.", 1, "read as one caption"),
        ("A dog runs along the\nbeach.", 2, "a caption on each line"),
        ("A dog runs.\n\nA wet dog.", 2, "a caption on each line"),
        ("A dog runs. It is wet.\nA wet dog\n\n", 2, ""),
    ],
)
def test_one_text_in_a_sidecar(tmp_path, caplog, text, count, warning):
    [item] = read_dataset(write(tmp_path, {"a.jpg": "", "a.txt": text})).items
    assert (len(item.captions), " ".join(item.captions).split()) == (count, text.split())
    assert warning in caplog.text if warning else not caplog.text


def test_a_split_is_recognised_or_named(tmp_path, caplog):
    names = ["Training", "Validation", " TEST ", "Test set", "holdout", 0]
    records = [{"id": number, "text": "x", "split": name} for number, name in enumerate(names)]
    dataset = read_dataset(write(tmp_path, {"a.json": records}))
    assert [item.split for item in dataset.items] == ["train", "val", "test", "test", "holdout", "0"]
    assert "'holdout' (1), '0' (1); write train, val or test" in caplog.text
    captions_of(tmp_path, "id,text,subset\n1,x,train\n")
    assert "the column 'subset' is ignored" in caplog.text


def test_a_table_as_it_was_typed_or_pasted(tmp_path):
    rows = "caf\u00e9.jpg,\u00e9,train.\ncafe\u0301.jpg,e\u0301,\uff54rain\n"
    report = inspect_dataset(write(tmp_path, {"a.csv": f"```csv\nimage,caption,split\n{rows}```\n"}))
    assert report["without_media"] == {"items": 1, "captions": 2, "splits": {"train": 1}}
    assert (report["caption_characters"]["max"], report["uncaptioned"], report["leaks"]) == (1, [], [])


FLAGGED = [
    {"image_id": 1, "caption": "good", "is_rejected": False, "is_precanned": False},
    {"image_id": 1, "caption": "spam", "is_rejected": True, "is_precanned": False},
    {"image_id": 2, "caption": "canned", "is_rejected": False, "is_precanned": True},
]


@pytest.mark.parametrize(
    "content",
    [{"annotations": FLAGGED}, FLAGGED, "id,text,Is Rejected\n1,good,False\n1,spam,TRUE\n2,canned,1\n"],
)
def test_flagged_references_are_left_out(tmp_path, caplog, content):
    assert captions_of(tmp_path, content) == {"1": ["good"]}
    assert "2 captions flagged is_rejected or is_precanned" in caplog.text
    pairs = match_results({"1": "x", "2": "y"}, read_dataset(tmp_path / "captions"))
    assert [(item.id, caption) for item, caption in pairs] == [("1", "x")]
    assert "unusable for 2; 1 not scored" in caplog.text


def test_empty_results_are_counted(tmp_path, caplog):
    write(tmp_path, {"a.json": {"1": "a dog", "2": " ", "3": None}})
    assert read_results(tmp_path / "a.json") == {"1": "a dog", "2": "", "3": ""}
    assert "2 of 3 results are empty" in caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["annotations/captions_val2014.json", "annotations/captions_train2017.json"], "both COCO 2014 and"),
        (["dataset_flickr8k.json", "dataset_flickr30k.json"], "name the one to read"),
        (["Flickr8k.token.txt", "results_20130124.token"], "name the one to read"),
        (["data/train-00000.parquet"], "cannot be read as Parquet"),
        (["00000.tar"], "cannot be read as a tar file"),
        (["cats.tar", "dogs.tar"], "name the one to read"),
        (["captions.xlsx"], "an Excel workbook"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, names, message):
    with pytest.raises(DataError, match=message):
        read_dataset(write(tmp_path, dict.fromkeys(names, "")))


def test_the_parts_of_one_dataset_are_read_together(tmp_path):
    for name in ("train_1", "train_2", "val_1"):
        image = {"filename": name, "sentences": [{"raw": "x"}]}
        write(tmp_path, {f"dataset_{name}.json": {"images": [image]}})
    assert read_dataset(tmp_path).splits == {"train": 2, "val": 1}


def test_flickr8k_as_it_is_unpacked(tmp_path):
    files = {"Flickr8k_text/Flickr8k.token.txt": "a.jpg#0\tA dog\n", "Flicker8k_Dataset/a.jpg": ""}
    files |= {"Flickr8k_text/Flickr_8k.testImages.txt": "a.jpg\n", "readme.txt": "About"}
    [item] = read_dataset(write(tmp_path, files)).items
    assert (item.path.parent.name, item.split, item.captions) == ("Flicker8k_Dataset", "test", ("A dog",))


def test_msvd_rows_are_english_or_counted(tmp_path, caplog):
    languages = ["ENGLISH", "en", "eng", "en-US", "English (UK)", "Bengali", "Englsh", ""]
    content = "VideoID,Start,End,Language,Description\n" + "".join(f"a,1,2,{each},x\n" for each in languages)
    assert captions_of(tmp_path, content) == {"a_1_2": ["x"] * 5}
    assert "3 left out, as their Language is not English: 'Bengali' (1), 'Englsh' (1), '' (1)" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "videoid,caption,Name\nv,a wrong one,a dog\n",
        [{"VideoID": "v", "name": "a dog", "caption_2": "a wrong one"}],
        {"videoid": "v", "name": "a dog"},
    ],
)
def test_options_name_the_columns(tmp_path, content):
    path = write(tmp_path, {"captions": content}) / "captions"
    for media in (None, "Video ID"):
        [item] = read_dataset(path, media_column=media, caption_column="name").items
        assert (item.id, item.captions) == ("v", ("a dog",))
    with pytest.raises(DataError, match=r"no column 'title'|--caption-column"):
        read_dataset(path, caption_column="title")


def test_every_command_takes_the_columns(tmp_path, image_model):
    paint({tmp_path / "a.png": "red"})
    write(
        tmp_path,
        {"t.csv": "Bild;Titel;split\na.png;a red square;train\n", "r.json": {"a.png": "a red square"}},
    )
    table, columns = tmp_path / "t.csv", ["--media-column", "Bild", "--caption-column", "Titel"]
    assert json.loads(run_limner("inspect", table, "--json", *columns).stdout)["items"] == 1
    for command in (
        ["score", tmp_path / "r.json", "--references"],
        ["evaluate", "--model", image_model, "--data"],
    ):
        done = run_limner(*command, table, "--metrics=rouge_l", "--json", *columns)
        assert json.loads(done.stdout)["rouge_l"] == pytest.approx(100)
    done = run_limner(
        "train",
        "mfeam-smoke",
        "--data",
        table,
        "--out",
        tmp_path / "run",
        "--set=train.max_steps=1",
        *columns,
    )
    assert done.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file names that are bytes")
def test_csv_output_gives_back_a_name_that_is_not_utf8(tmp_path):
    name = os.fsdecode(b"\xe9t\xe9/caf\xe9.jpg")
    write(tmp_path, {"a.csv": CsvWriter().document([{"path": name, "caption": "x"}])})
    assert read_results(tmp_path / "a.csv") == {name: "x"}


AREA = {"type": "textarea", "value": {"text": ["a dog"]}}


@pytest.mark.parametrize(
    "content",
    [
        [
            {
                "id": 7,
                "image": "a.jpg",
                "conversations": [{"from": "human"}, {"from": "gpt", "value": "a dog"}],
            }
        ],
        {"images": ["a.jpg"], "messages": [{"role": "assistant", "content": [{"text": "a dog"}]}]},
        [{"videoID": "a.jpg", "enCap": ["a dog"], "chCap": ["狗"]}],
        {"a.jpg": {"caption": "a dog", "tags": "dog, grass"}},
        {"a.jpg": {"tags": "a dog"}},
        [
            {
                "data": {"captioning": "a.jpg"},
                "annotations": [{"result": [AREA]}, {"result": [AREA], "was_cancelled": True}],
            }
        ],
        {"file_name": "a.jpg", "prompt": "a dog"},
        {"file_name": "a.jpg", "prompt": "What is it?", "response": "a dog"},
        "a dog\ta.jpg\n",
        'a.jpg,"a dog"\n',
    ],
)
def test_the_formats_of_other_tools(tmp_path, content):
    assert captions_of(tmp_path, content) == {"a.jpg": ["a dog"]}
