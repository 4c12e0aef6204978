"""Indexing on a disk that behaves as Python's documentation says that those of Windows and macOS do."""

import os
import unicodedata
from contextlib import contextmanager
from pathlib import Path

from builders import COLOUR_CAPTIONS, paint


class WindowsEntry:
    def __init__(self, entry):
        self.name, self.path, self.is_dir, self._entry = entry.name, entry.path, entry.is_dir, entry

    def stat(self):
        status = self._entry.stat()
        times = {name: getattr(status, name) for name in ("st_mtime_ns", "st_ctime_ns")}
        return os.stat_result((status.st_mode, 0, 0, 0, *status[4:]), times)  # no inode, device or links


def test_a_listing_without_inodes_and_devices(library, held, monkeypatch):
    scandir = os.scandir

    @contextmanager
    def on_windows(folder):
        with scandir(folder) as entries:
            yield [WindowsEntry(each) for each in entries] if "photos" in str(folder) else entries

    monkeypatch.setattr(os, "scandir", on_windows)
    paint({"photos/d.png": "white"})
    assert str(library.add("photos")) == "1 indexed, 0 recognised, 3 unchanged, 0 removed, 0 failed"
    Path("photos/d.png").rename("photos/deep/e.png")
    assert library.add("photos/deep/e.png").recognised == 1
    assert sorted(held()) == ["photos/a.png", "photos/b.png", "photos/deep/c.png", "photos/deep/e.png"]


def test_another_spelling_of_a_path_is_the_same_file(library, held, monkeypatch):
    """Windows and macOS ignore case, and macOS also whether an accent is a character of its own."""
    folder = unicodedata.normalize("NFD", "Zürich")
    paint({f"photos/{folder}/Lake.png": "red"})
    library.add("photos")
    before, lexists = held(), os.path.lexists
    on_disk = {unicodedata.normalize("NFC", str(each)).lower() for each in Path.cwd().rglob("*")}
    monkeypatch.setattr(
        os.path,
        "lexists",
        lambda path: unicodedata.normalize("NFC", str(path)).lower() in on_disk or lexists(path),
    )
    assert (library.add("PHOTOS").unchanged, library.add("photos/zürich/lake.PNG").unchanged) == (4, 1)
    assert held() == before
    assert library.get("Photos/Zürich/LAKE.png")[0].caption == COLOUR_CAPTIONS["red"]
    assert len(library.search("any", folder="photos/ZÜRICH")) == 1
