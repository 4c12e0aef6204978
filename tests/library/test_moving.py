"""A library moves with its photos, and one of format 1 comes along whole."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from builders import paint
from limner import Library, UsageError
from limner.encoder.images import ImageEncoder
from limner.store.migrations import LIBRARY_1
from photos import exif_of, scene, shot, write_film, write_xmp

NAMES = ["a.png", "b.png", "deep/c.png"]


def paths(library):
    return [os.path.relpath(hit.path) for hit in library.browse()]


def below(folder):
    return [f"{folder}/{name}" for name in NAMES]


@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_library_that_is_copied_with_its_photos_names_the_copies(library, is_read_only, monkeypatch):
    library.correct("photos/a.png", "mine")
    shutil.copytree("photos", "disk/photos")
    copy = Library(shutil.copy("library.db", "disk"))
    if is_read_only:
        connect = sqlite3.connect
        monkeypatch.setattr(
            "limner.library.database.open_database",
            lambda path: connect(f"file:{path}?mode=ro", uri=True, isolation_level=None),
        )
    else:
        assert copy.add("disk/photos").recognised == 3
    assert (paths(copy), paths(library)) == (below("disk/photos"), below("photos"))
    assert copy.get("disk/photos/a.png")[0].caption == "mine"


def test_a_library_that_is_copied_alone_names_the_same_photos(library):
    paint({f"backup/photos/{name}": "white" for name in NAMES})
    assert paths(Library(shutil.copy("library.db", "backup"))) == below("photos")


def test_a_drive_that_is_mounted_elsewhere_is_listed_once(library, caplog):
    numbers = [hit.id for hit in library.browse()]
    with closing(sqlite3.connect("library.db")) as database, database:
        database.execute("UPDATE files SET device = 'another'")
    shutil.copytree("photos", "media/drive")
    shutil.rmtree("photos")
    Path("photos").mkdir()
    assert library.add("media/drive").indexed == 0
    assert (paths(library), [hit.id for hit in library.browse()]) == (below("media/drive"), numbers)
    assert [os.path.relpath(each.value) for each in library.folders()] == ["media/drive"]


@pytest.mark.parametrize("came_along", [True, False])
def test_a_moved_folder_warns_only_of_the_files_that_did_not_come_along(library, caplog, came_along):
    Path("photos").rename("moved")
    Path("moved/deep/c.png").rename("moved/renamed.png" if came_along else "elsewhere.png")
    library.add("moved")
    assert (library.count(), "1 more files were there" in caplog.text) == (3, not came_along)


def test_a_copy_from_an_unplugged_drive_erases_nothing_until_the_drive_is_forgotten(library, caplog):
    library.correct("photos/b.png", "mine")
    with closing(sqlite3.connect("library.db")) as database, database:
        database.execute("UPDATE files SET device = 'another'")
    Path("local").mkdir()
    shutil.copy("photos/a.png", "local")
    Path("photos").rename("unplugged")
    library.add(["local", "photos"])
    library.prune()
    assert (paths(library), "--forget" in caplog.text) == (["local/a.png", *below("photos")], True)
    assert (library.forget("photos"), paths(library)) == (3, ["local/a.png"])
    assert [each.caption for each in library.unattached()] == ["mine"]
    with pytest.raises(UsageError, match="no file there"):
        library.forget("photos")
    library.add("unplugged")
    assert (library.get("unplugged/b.png")[0].caption, library.unattached()) == ("mine", [])


def as_format_1(library, path, corrections, descriptions):
    """Store what format 1 would have of a library. tests/promises has one that a release made."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"""{LIBRARY_1}; ATTACH '{library.path}' AS new;
            INSERT INTO settings SELECT * FROM new.settings WHERE name IN ('encoder', 'model', 'given');
            INSERT INTO contents SELECT id, digest, NULL, kind, NULL, text, 0, encoder, model, NULL
                FROM new.contents;
            INSERT INTO files SELECT id, path, content, stamp, sidecars, device, NULL FROM new.files;
            INSERT INTO moments SELECT id, content, start, "end", caption, keywords, support, form
                FROM new.moments;
            INSERT INTO embeddings SELECT * FROM new.embeddings;
            PRAGMA application_id = {int.from_bytes(b"LMNR")}; PRAGMA user_version = 1"""
        )
        for (name, time), text in corrections.items():
            query = "INSERT INTO main.corrections SELECT content, ?, ? FROM main.files WHERE path = ?"
            database.execute(query, [time, text, os.fsencode(Path(name).absolute())])
        for name, text in descriptions.items():
            query = "UPDATE main.files SET description = ? WHERE path = ?"
            database.execute(query, [text, os.fsencode(Path(name).absolute())])
        database.execute(
            "DELETE FROM main.files WHERE path = ?", [os.fsencode(Path("photos/b.png").absolute())]
        )
        database.commit()
    return Library(path)


def test_format_1_opens_with_every_correction_and_gains_facts_without_embedding(library, monkeypatch):
    exif = exif_of((38.7139, -9.1334), DateTimeOriginal="2019:07:14 12:00:00", ImageDescription="older")
    scene(0).save("photos/0.jpg", exif=exif)
    write_xmp("photos/0.xmp", {"dc:subject": ["Quillon"]})
    write_film("photos/film.mp4", frames := shot(1, 6) + shot(2, 4))
    library.add("photos")
    corrections = {
        ("photos/0.jpg", -1): "photo",
        ("photos/film.mp4", 8): "shot",
        ("photos/b.png", -1): "deleted",
    }
    old = as_format_1(library, "old.db", corrections, {"photos/0.jpg": "older"})
    Path("photos/b.png").unlink()
    assert [each.caption for each in (*old.corrections(), *old.unattached())] == ["photo", "shot", "deleted"]

    os.utime("photos/0.jpg", (4e9, 4e9))
    with monkeypatch.context() as patch:
        patch.delattr(ImageEncoder, "embed")
        assert old.add("photos").indexed == 0
    [hit] = old.search(place="Lisbon", keyword="Quillon")
    assert (hit.caption, hit.taken) == ("photo", "2019-07-14T12:00:00")
    assert [each.caption for each in old.history(hit.id)] == ["photo", "older"]
    write_film("photos/film.mp4", frames[30:])
    old.add("photos")
    assert [(each.caption, each.start) for each in old.corrections()] == [("photo", None), ("shot", 3)]


def test_one_of_format_1_that_is_copied_with_its_photos_lists_them_once(library):
    shutil.copytree("photos", "disk/photos")
    old = as_format_1(library, "disk/old.db", {}, {})
    old.add("disk/photos")
    assert paths(old) == below("disk/photos")
