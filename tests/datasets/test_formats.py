import json

import pytest

from limner import DataError
from limner.datasets import read_dataset

CAPTIONS = {"a.jpg": ("A café, open; late", "A shop"), "b.jpg": ('The "best" dog',)}
CLEAN_CSV = 'image,caption\na.jpg,"A café, open; late"\nb.jpg,"The ""best"" dog"\na.jpg,A shop\n'


def write(folder, files):
    """None stands for a media file: readers find them but never open them."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            content = json.dumps(content)
        (folder / name).write_bytes(content if isinstance(content, bytes) else (content or "").encode())
    return folder


def summary(dataset, folder):
    return {
        item.id: (item.path and item.path.relative_to(folder).as_posix(), item.split, item.captions)
        for item in dataset.items
    }


def captions_by_file(dataset):
    return {item.path.name: item.captions for item in dataset.items}


def test_coco_with_its_annotations_beside_the_picture_folders(tmp_path):
    train = {
        "images": [
            {"id": 42, "file_name": "COCO_train2014_000000000042.jpg"},
            {"id": 7, "file_name": "x.jpg"},
        ],
        "annotations": [{"image_id": "42", "caption": " A dog. \n"}, {"image_id": 42, "caption": "A pup"}],
    }
    files = {"annotations/captions_train2014.json": train, "train2014/COCO_train2014_000000000042.jpg": None}
    files |= {"annotations/captions_val2014.json": {"annotations": [{"image_id": 9, "caption": "A cat"}]}}
    dataset = read_dataset(write(tmp_path, files | {"val2014/000000000009.jpg": None}))
    assert (dataset.format, dataset.uncaptioned) == ("coco", ("x.jpg",))
    assert summary(dataset, tmp_path) == {
        "42": ("train2014/COCO_train2014_000000000042.jpg", "train", ("A dog.", "A pup")),
        "9": ("val2014/000000000009.jpg", "val", ("A cat",)),
    }


def test_karpathy_takes_restval_for_train(tmp_path):
    images = [
        {
            "filepath": "val2014",
            "filename": "a.jpg",
            "cocoid": 1,
            "split": "restval",
            "sentences": [{"raw": "A"}],
        },
        {"filename": "b.jpg", "split": "test", "sentences": [{"tokens": ["a", "dog"]}]},
    ]
    write(tmp_path, {"dataset_coco.json": {"images": images}, "val2014/a.jpg": None, "images/b.jpg": None})
    assert summary(read_dataset(tmp_path), tmp_path) == {
        "1": ("val2014/a.jpg", "train", ("A",)),
        "b.jpg": ("images/b.jpg", "test", ("a dog",)),
    }


def test_flickr8k_with_its_lists_and_its_missing_picture(tmp_path):
    tokens = "a.jpg#0\tA dog .\na.jpg#1\tA pup .\nb.jpg#0\tA cat .\nc.jpg.1#0\tGone .\n"
    files = {"Flickr8k.token.txt": tokens, "Flickr8k.lemma.token.txt": tokens, "Images/a.jpg": None}
    files |= {
        "Flickr_8k.trainImages.txt": "a.jpg\n",
        "Flickr_8k.devImages.txt": "b.jpg\r\n",
        "Images/b.jpg": None,
    }
    assert summary(read_dataset(write(tmp_path, files)), tmp_path) == {
        "a.jpg": ("Images/a.jpg", "train", ("A dog .", "A pup .")),
        "b.jpg": ("Images/b.jpg", "val", ("A cat .",)),
        "c.jpg.1": (None, "unassigned", ("Gone .",)),
    }


def test_msrvtt(tmp_path):
    info = {
        "videos": [{"video_id": "video1", "split": "validate"}],
        "sentences": [{"video_id": "video1", "caption": "a"}],
    }
    write(tmp_path, {"train_val_videodatainfo.json": info, "videos/video1.mp4": None})
    assert summary(read_dataset(tmp_path), tmp_path) == {"video1": ("videos/video1.mp4", "val", ("a",))}


@pytest.mark.parametrize(
    "files",
    [
        {"AllVideoDescriptions.txt": "# A comment, as in the original\n\n-a_B_1_5 a man runs\n"},
        {
            "video_corpus.csv": "VideoID,Start,End,Language,Description\n"
            "-a_B,1,5,English,a man runs\n-a_B,1,5,German,x\n"
        },
    ],
)
def test_msvd(tmp_path, files):
    dataset = read_dataset(
        write(tmp_path, files | {"test_list.txt": "-a_B_1_5\n", "clips/-a_B_1_5.avi": None})
    )
    assert summary(dataset, tmp_path) == {"-a_B_1_5": ("clips/-a_B_1_5.avi", "test", ("a man runs",))}


SPELLINGS = {
    "clean.csv": CLEAN_CSV,
    "bom.csv": CLEAN_CSV.encode("utf-8-sig"),
    "utf16.csv": CLEAN_CSV.encode("utf-16"),
    "windows.csv": CLEAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "title.csv": "My captions, 2024\n\n" + CLEAN_CSV.replace("\nb.jpg", "\n,\n\nb.jpg"),
    "semicolons.csv": 'File Name;Text\n.\\a.jpg;"A café, open; late"\na.jpg ; A shop \nb.jpg;The "best" dog',
    "pipes.txt": "image_name| comment_number| comment\n"
    'a.jpg| 0| A café, open; late\na.jpg| 1| A shop\nb.jpg| 0| The "best" dog',
    "tabs.tsv": "id\tPATH\tdescription\n"
    '1\ta.jpg\tA café, open; late\n2\ta.jpg\tA shop\n3\tb.jpg\tThe "best" dog',
    "metadata.jsonl": "\n\n".join(
        json.dumps({"file_name": name, "captions": each}) for name, each in CAPTIONS.items()
    ),
    "mapping.json": CAPTIONS,
    "list.json": [{"image": name, "caption": each} for name, each in CAPTIONS.items()],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_tables_in_every_spelling(tmp_path, name):
    write(tmp_path, {name: SPELLINGS[name], "a.jpg": None, "b.jpg": None})
    assert captions_by_file(read_dataset(tmp_path / name)) == CAPTIONS
    assert captions_by_file(read_dataset(tmp_path)) == CAPTIONS


def test_a_line_break_in_a_cell_and_a_guarded_formula(tmp_path):
    write(
        tmp_path, {"a.csv": "path,caption\na.jpg,\"one\ntwo\"\na.jpg,'=SUM(A1)\na.jpg,'tis\n", "a.jpg": None}
    )
    assert captions_by_file(read_dataset(tmp_path)) == {"a.jpg": ("one\ntwo", "=SUM(A1)", "'tis")}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('image\tcaption\n42\t"Stop" is on the sign\n', ('"Stop" is on the sign',)),
        ('image , caption\n42 , "one,\ntwo" \n', ("one,\ntwo",)),
        ("image,caption_1,caption_2,caption_3\n42,a,,b\n", ("a", "b")),
        ("image,captions\n42,\"['a, b', 'c']\"\n", ("a, b", "c")),
        ("image,caption\n42.0,a\n42,b\n", ("a", "b")),
        ('{"id": 42, "text": NaN}\n{"id": 42, "text": "a", "split": NaN}\n', ("a",)),
    ],
)
def test_tables_as_people_and_pandas_write_them(tmp_path, content, expected):
    dataset = read_dataset(write(tmp_path, {"a.txt": content}) / "a.txt")
    assert [(item.id, item.captions) for item in dataset.items] == [("42", expected)]
    assert not dataset.has_splits


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("padding", ["", "\x1a", "\0\0"])
def test_short_captions_in_every_encoding(tmp_path, padding, encoding):
    captions = {f"{at}.jpg": each for at, each in enumerate(["café", "cat", "£5", "½ cup", "É” café"])}
    for name, caption in captions.items():
        write(tmp_path, {name: None, f"{name}.txt": (caption + padding).encode(encoding)})
    assert captions_by_file(read_dataset(tmp_path)) == {name: (each,) for name, each in captions.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_sidecar_is_not_called_undecodable(tmp_path, caplog, encoding):
    write(tmp_path, {"a.jpg": None, "a.txt": "".encode(encoding), "b.jpg": None, "b.txt": "one"})
    assert (read_dataset(tmp_path).uncaptioned, caplog.text) == (("a.jpg",), "")


def test_a_guess_is_told(tmp_path, caplog):
    write(tmp_path, {"a.jpg": None, "a.txt": "one\ncafé".encode("cp1252")})
    assert captions_by_file(read_dataset(tmp_path)) == {"a.jpg": ("one", "café")}
    assert "a.txt, line 2: not UTF-8, so the file is read as Windows-1252" in caplog.text


def test_a_sidecar_that_fits_two_files_goes_to_neither(tmp_path, caplog):
    write(tmp_path, dict.fromkeys(["a.jpg", "a.png", "b.jpg", "b.png"]))
    write(tmp_path, {"a.txt": "whose", "b.txt": "one", "b.png.txt": "two"})
    dataset = read_dataset(tmp_path)
    assert captions_by_file(dataset) == {"b.jpg": ("one",), "b.png": ("two",)}
    assert dataset.uncaptioned == ("a.jpg", "a.png")
    assert "a.txt could be for several files" in caplog.text


def test_hugging_face_folders_keep_equal_names_apart(tmp_path):
    for split in ("train", "validation"):
        write(
            tmp_path, {f"{split}/metadata.csv": f"file_name,text\n1.jpg,in {split}\n", f"{split}/1.jpg": None}
        )
    assert summary(read_dataset(tmp_path), tmp_path) == {
        "train/1.jpg": ("train/1.jpg", "train", ("in train",)),
        "validation/1.jpg": ("validation/1.jpg", "val", ("in validation",)),
    }


def test_sidecars(tmp_path):
    files = {
        "a.JPG": None,
        "a.txt": "one\r\n\r\ntwo\r\n",
        "deep/b.mp4": None,
        "deep/b.caption": "été".encode("utf-16"),
    }
    files |= {
        "c.png": None,
        "c.png.txt": "three",
        "d.jpg": None,
        "e.jpg": None,
        "e.txt": " \n",
        "f.txt": "lost",
    }
    dataset = read_dataset(
        write(tmp_path, files | {"._a.JPG": None, "._a.txt": b"\0\5", "settings.json": {}})
    )
    assert {item.id: (item.captions, item.path is not None) for item in dataset.items} == {
        "a.JPG": (("one", "two"), True),
        "c.png": (("three",), True),
        "deep/b.mp4": (("été",), True),
        "f": (("lost",), False),
    }
    assert dataset.uncaptioned == ("d.jpg", "e.jpg")


def test_the_default_split_is_stable_when_files_are_added(tmp_path):
    def splits(count):
        write(tmp_path, {"a.csv": "id,caption\n" + "".join(f"{index},x\n" for index in range(count))})
        return [item.split for item in read_dataset(tmp_path / "a.csv").items]

    few, many = splits(100), splits(2000)
    assert many[:100] == few
    assert [many.count(split) for split in ("train", "val", "test")] == pytest.approx(
        [1600, 200, 200], abs=40
    )


def test_a_name_is_found_in_another_case_or_unicode_form(tmp_path):
    write(tmp_path, {"a.csv": "path,text\ncaf\u00e9.jpg,x\n", "Cafe\u0301.JPG": None})
    assert read_dataset(tmp_path).items[0].path.samefile(tmp_path / "Cafe\u0301.JPG")


def test_a_file_is_never_taken_from_the_wrong_folder(tmp_path):
    write(
        tmp_path,
        {
            "a.csv": "path,text\ncats/1.jpg,x\nC:\\old\\dogs\\1.jpg,y\n",
            "dogs/1.jpg": None,
            "cats/2.jpg": None,
        },
    )
    assert [item.path for item in read_dataset(tmp_path).items] == [None, tmp_path / "dogs/1.jpg"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no captions found"),
        ({"a.csv": ""}, "a.csv: the file is empty"),
        ({"a.csv": b"PK\3\4\0\0\0x"}, "not a text file"),
        ({"a.csv": "image,caption\n"}, "it holds no captions"),
        ({"a.csv": "foo,bar\n1,2\n"}, "a table needs a header"),
        ({"a.csv": "image,caption\na.jpg,a dog, running\n"}, "line 2: 3 cells under 2 columns"),
        ({"a.csv": 'image,caption\na.jpg,"a dog\nb.jpg,a cat\n'}, "line 2: a quotation mark is left open"),
        ({"a.csv": "image,caption,split\na.jpg,x,train\na.jpg,y,test\n"}, "line 3: a.jpg is in both"),
        ({"a.csv": "image,caption\na.jpg," + "x" * 10_001}, "line 2: .* LIMNER_MAX_CAPTION_CHARACTERS"),
        ({"a.csv": "image,caption\na.jpg," + "x" * 200_000}, "line 2: .* LIMNER_MAX_CAPTION_CHARACTERS"),
        ({"a.jpg": None, "a.txt": "x\n" + "x" * 10_001}, "a.txt, line 2: .* LIMNER_MAX_CAPTION_CHARACTERS"),
        ({"a.csv": "image,caption,,\na.jpg,a dog, running,\n"}, "line 2: 4 cells under 2 columns"),
        ({"a.csv": 'image,caption\na.jpg,x\nb.jpg,"cut sh'}, "line 3: a quotation mark is left open"),
        ({"a.csv": "VideoID,Start,End,Description\nx,n/a,5,a dog\n"}, "line 2: expected a VideoID"),
        (
            {"a.json": {"images": [{"id": 1, "file_name": x} for x in "ab"], "annotations": []}},
            "entry 2 of 'images': the id 1 is both a's and b's",
        ),
        ({"a.csv": "image,caption\n1.jpg,x\n", "b/1.jpg": None, "c/1.jpg": None}, "1.jpg could be"),
        ({"a.csv": CLEAN_CSV, "b.csv": CLEAN_CSV}, "it holds a.csv, b.csv; name the one"),
        ({"a.jsonl": '{"id": 1, "text": "x"}\n{"id": 2, "text": \n'}, "line 2: not valid JSON"),
        ({"a.jsonl": '{"id": 1, "text": "x"}\n{"id": 2}\n'}, "line 2: no caption"),
        (
            {"a.json": {"annotations": [{"image_id": 1, "bbox": []}]}},
            "entry 1 of 'annotations': it has no 'caption'",
        ),
        ({"a.json": "// notes\n{}"}, "line 1: not valid JSON"),
        ({"a.json": "3"}, "expected a JSON object or list"),
        ({"a.json": {"annotations": [3]}}, "entry 1 of 'annotations': 3 is not an object"),
        ({"a.token": "a.jpg#0\tA dog\nnonsense\n"}, "line 2: expected name.jpg#0"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_place_and_the_cause(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        read_dataset(write(tmp_path, files))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(DataError, match="2048 MiB; set LIMNER_MAX_ANNOTATION_MIB"):
        read_dataset(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("source", "name", "splits"),
    [
        ("flickr8k", "flickr", {"train": 6000, "val": 1000, "test": 1000, "unassigned": 91}),
        ("coco", "karpathy", {"train": 1473, "val": 171}),
        ("coco/captions_val.json", "coco", {"val": 171}),
        ("msrvtt", "msrvtt", {"train": 702, "val": 70, "test": 128}),
        ("msvd", "msvd", {"train": 64, "val": 6}),
        ("msvd/video_corpus.csv", "msvd", {"val": 6}),
    ],
)
def test_public_sets(data, source, name, splits):
    dataset = read_dataset(data / source)
    assert dataset.format == name
    assert {split: len(dataset.with_media(split)) for split in dataset.splits} == splits


def test_public_captions_without_media(data):
    assert len(read_dataset(data / "text/msvd.jsonl").items) == 1136


def test_sentences_under_a_heading_are_captions_alone(tmp_path):
    lines = [
        "# From the style guide",
        "Caption",
        "A dog, running",
        "",
        '"Two\nlines, ""quoted"""',
        '"Stop" it says',
    ]
    (tmp_path / "a.txt").write_text("\r\n".join(lines))
    dataset = read_dataset(tmp_path / "a.txt")
    assert [item.captions for item in dataset.items] == [
        ("A dog, running",),
        ('Two\nlines, "quoted"',),
        ('"Stop" it says',),
    ]
    assert dataset.captions_only
