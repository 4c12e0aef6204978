"""Parquet tables and WebDataset shards."""

import io
import json
import sys
import tarfile

import pyarrow
import pytest
from pyarrow import parquet

from limner import DataError
from limner.datasets import read_dataset
from limner.environment import cache_folder


def write_table(path, rows):
    path.parent.mkdir(exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def write_shard(path, members):
    with tarfile.open(path, "w") as shard:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))


def contents(dataset):
    return {
        item.id: (item.path and item.path.read_bytes(), item.captions, item.split) for item in dataset.items
    }


def test_a_table_that_names_its_files(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"A")
    write_table(tmp_path / "metadata.parquet", [{"file_name": "a.jpg", "text": ["x", "y"], "split": "val"}])
    assert contents(read_dataset(tmp_path)) == {"a.jpg": (b"A", ("x", "y"), "val")}


def test_shards_of_a_table_that_holds_its_files(tmp_path):
    for name, path, content in [
        ("train-00000-of-00002", None, b"A"),
        ("train-00001-of-00002", None, b"B"),
        ("test-00000-of-00001-9f3a", "c.jpg", b"C"),
    ]:
        write_table(
            tmp_path / f"data/{name}.parquet", [{"image": {"bytes": content, "path": path}, "caption": "x"}]
        )
    assert sorted(contents(read_dataset(tmp_path)).values()) == [
        (b"A", ("x",), "train"),
        (b"B", ("x",), "train"),
        (b"C", ("x",), "test"),
    ]


def test_without_pyarrow_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(DataError, match=r"limner\[parquet\]"):
        read_dataset(tmp_path / "a.parquet")


def test_webdataset_shards(tmp_path):
    metadata = json.dumps({"caption": "from JSON", "title": "a title"}).encode()
    write_shard(
        tmp_path / "train-0.tar",
        {"0.mask.png": b"M", "0.jpg": b"A", "0.txt": "café\r\n".encode(), "1.jpg": b"U"},
    )
    write_shard(tmp_path / "val-0.tar", {"./in/2.mp4": b"B", "./in/2.json": metadata})
    (tmp_path / "train-0_stats.json").write_text("{}")
    dataset = read_dataset(tmp_path)
    assert contents(dataset) == {
        "0.jpg": (b"A", ("café",), "train"),
        "in/2.mp4": (b"B", ("from JSON",), "val"),
    }
    assert len(dataset.uncaptioned) == 1
    assert read_dataset(tmp_path / "val-0.tar", caption_column="title").items[0].captions == ("a title",)


def test_a_members_name_does_not_decide_where_it_is_unpacked(tmp_path):
    write_shard(tmp_path / "a.tar", {f"{tmp_path}/../x/0.{kind}": b"A" for kind in ("jpg", "txt")})
    [item] = read_dataset(tmp_path / "a.tar").items
    assert item.path.resolve().is_relative_to(cache_folder().resolve() / "unpacked")
