"""Seeded random datasets, in every table format and spelling, whole and damaged."""

import csv
import io
import json
import random
from functools import partial

import pytest

from limner import DataError
from limner.datasets import read_dataset, read_results
from limner.datasets.inspection import inspect_dataset
from limner.datasets.tables import add_formula_guard

WESTERN = [
    "a",
    "dog",
    "café",
    "1,5",
    "x;y",
    "|||",
    '"so"',
    "it's",
    "\n",
    "\t",
    "=1",
    "-",
    "\\",
    "#",
    "{",
    "€",
    "nan",
]
ANY_SCRIPT = [*WESTERN, "犬", "ثلج", "🐕", "\u2028"]
FILE_COLUMNS = ["image", "image_name", "file_name", "video", "path"]
CAPTION_COLUMNS = ["caption", "captions", "text", "comment", "description"]
SPLITS = {"train": ["train", "Training", "restval"], "val": ["val", "validation", "DEV"], "test": ["test"]}


def random_items(generator, words):
    """Captions and split by file name."""

    def caption():
        return " ".join(generator.choices(words, k=generator.randint(1, 5))).strip() or "a"

    return {
        generator.choice(["", "deep/", "a b, é/"]) + f"{number}.jpg": (
            tuple(caption() for _ in range(generator.randint(1, 3))),
            generator.choice(list(SPLITS)),
        )
        for number in range(generator.randint(2, 5))
    }


def spelled_records(items, generator, lists):
    case = generator.choice([str.lower, str.upper, str.title])
    columns = [
        case(each) for each in (generator.choice(FILE_COLUMNS), generator.choice(CAPTION_COLUMNS), "split")
    ]
    slash, start = generator.choice("/\\"), generator.choice(["", "./"])
    order = generator.sample(range(4), 4)
    for name, (captions, split) in items.items():
        for caption in [list(captions)] if lists else captions:
            values = [(start + name).replace("/", slash), caption, generator.choice(SPLITS[split])]
            pairs = [*zip(columns, values, strict=True), ("notes", "")]
            yield dict(pairs[index] for index in order)


def as_table(items, generator, delimiter):
    records = list(spelled_records(items, generator, lists=False))
    quoting, padding = generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), generator.choice(["", " "])

    def quoted(cell):
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(
            [add_formula_guard(cell)]
        )
        return padding + text.getvalue().removesuffix("\r\n") + padding

    lines = generator.choice([[], ["My captions, 2024", ""], [f"sep={delimiter}"]])
    for row in [records[0].keys(), *(record.values() for record in records)]:
        lines += [delimiter.join(map(quoted, row)), *generator.choice([[], [], [""], [delimiter * 3]])]
    return "\n".join(lines) + generator.choice(["", "\n"])


def as_jsonl(items, generator):
    records = spelled_records(items, generator, lists=generator.random() < 0.5)
    dump = partial(json.dumps, ensure_ascii=generator.random() < 0.5)
    return generator.choice(["\n", "\n\n"]).join(map(dump, records))


def as_json_list(items, generator):
    records = list(spelled_records(items, generator, lists=generator.random() < 0.5))
    return json.dumps(records, ensure_ascii=False, indent=generator.choice([None, 1]))


TABLES = {
    "commas.csv": partial(as_table, delimiter=","),
    "semicolons.csv": partial(as_table, delimiter=";"),
    "pipes.txt": partial(as_table, delimiter="|"),
    "tabs.tsv": partial(as_table, delimiter="\t"),
    "metadata.jsonl": as_jsonl,
    "list.json": as_json_list,
}


@pytest.mark.parametrize("name", TABLES)
def test_a_dataset_survives_every_spelling(tmp_path, name):
    for seed in range(150):
        generator = random.Random(seed)
        encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
        items = random_items(generator, WESTERN if encoding == "cp1252" else ANY_SCRIPT)
        text = TABLES[name](items, generator).replace("\n", generator.choice(["\n", "\r\n", "\r"]))
        (tmp_path / name).write_bytes(text.encode(encoding))
        dataset = read_dataset(tmp_path / name, find_media=False)
        assert {item.id: (item.captions, item.split) for item in dataset.items} == items, f"seed {seed}"


DOCUMENTS = {
    "coco": {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 1, "caption": "a dog"}],
    },
    "karpathy": {
        "images": [{"filename": "a.jpg", "filepath": "x", "split": "val", "sentences": [{"tokens": ["a"]}]}]
    },
    "msrvtt": {
        "videos": [{"video_id": "a", "split": "test"}],
        "sentences": [{"video_id": "a", "caption": "b"}],
    },
    "list": [{"image": "a.jpg", "captions": ["a", "b"], "split": "train"}, {"image_id": 2, "caption": "c"}],
    "mapping": {"a.jpg": ["a dog"], "b.jpg": "a cat"},
    "moments": {"a": {"timestamps": [[0, 1.5], [1, 2]], "sentences": ["a", "b"]}},
    "didemo": [{"video": "a.mp4", "description": "a", "times": [[0, 1]]}],
    "youcook": {"database": {"a": {"subset": "val", "annotations": [{"segment": [0, 1], "sentence": "a"}]}}},
    "conversation": [{"image": "a.jpg", "conversations": [{"from": "gpt", "value": "a"}]}],
    "label studio": [
        {
            "data": {"image": "a.jpg"},
            "annotations": [{"result": [{"type": "textarea", "value": {"text": ["a"]}}]}],
        }
    ],
}
TEXTS = {
    **{name: json.dumps(document, indent=1) for name, document in DOCUMENTS.items()},
    **{
        name: write(random_items(random.Random(0), WESTERN), random.Random(0))
        for name, write in TABLES.items()
    },
    "timed table": 'video,start,end,caption\na,0,0:01.5,x\na,1,2,"y, z"\n',
    "flickr": "a.jpg#0\tA dog .\na.jpg#1\tA pup .\n",
    "msvd": "# A comment\n-a_1_5 a man\nb_2_3 a dog\n",
    "msvd table": "VideoID,Start,End,Language,Description\na,1,5,English,a man\n",
}
INSERTS = [
    *(bytes([byte]) for byte in b"\0\n\r\t\"',;|\\/{}[]:#.\xff"),
    b"\\ud800",
    b"\\u0000",
    b"9" * 5000,
    b"[" * 5000,
]
VALUES = [
    None,
    True,
    -1,
    1.5,
    10**400,
    "",
    " ",
    "..",
    "/",
    "\0",
    "\ud800",
    "x" * 300,
    [],
    [[]],
    [None],
    {},
    {"a": 1},
]


def damage_bytes(content, generator):
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(content) + 1)
        end = start + generator.choice([0, 1, 5, len(content)])
        content = content[:start] + generator.choice([b"", content[:start], *INSERTS]) + content[end:]
    return content


def with_one_value_changed(value):
    """Every document that differs from this one in one place."""
    yield from VALUES
    if isinstance(value, dict):
        for key in value:
            yield {other: each for other, each in value.items() if other != key}
            yield from (value | {key: changed} for changed in with_one_value_changed(value[key]))
    elif isinstance(value, list):
        yield from ([changed, *value[1:]] for changed in with_one_value_changed(value[0]))


def outcome_of(content, folder):
    (path := folder / "captions").write_bytes(content)
    (folder / "a.jpg").touch()
    outcomes = set()
    for read in (inspect_dataset, read_results):
        try:
            read(path)
            outcomes.add("read")
        except DataError as error:
            assert str(error).startswith(str(path))
            outcomes.add("refused")
    return outcomes


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_bytes_give_a_dataset_or_a_data_error(tmp_path, name):
    generator = random.Random(name)
    damaged = (damage_bytes(TEXTS[name].encode(), generator) for _ in range(150))
    assert set().union(*(outcome_of(content, tmp_path) for content in damaged)) == {"read", "refused"}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_value_of_any_type_gives_a_dataset_or_a_data_error(tmp_path, name):
    changed = (json.dumps(document).encode() for document in with_one_value_changed(DOCUMENTS[name]))
    assert set().union(*(outcome_of(content, tmp_path) for content in changed)) == {"read", "refused"}
