import csv
import io
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import lxml.html
import numpy as np
import pytest
from PIL import ExifTags, Image

from builders import COLOUR_CAPTIONS, EXAMPLES, run_limner, without_pytorch, write_shots
from limner import Library, UsageError
from limner.encoder.images import unit_length
from limner.encoder.texts import TextEncoder
from limner.library.duplicates import label_alike
from limner.library.listing import format_hits
from limner.library.vectors import Vectors, pack, split

RED, BLUE = COLOUR_CAPTIONS["red"], COLOUR_CAPTIONS["blue"]


def names(hits):
    return [Path(hit.path).name for hit in hits]


def test_a_video_is_listed_once_at_its_best_shot(library):
    write_shots(Path("photos/film.mov"), ("white", 2), ("blue", 3), ("red", 2), ("blue", 2))
    library.add("photos")
    hits = library.search(like=Image.new("RGB", (8, 8), "red"), count=2)
    assert sorted((each.kind, each.start, each.end, each.caption) for each in hits) == [
        ("image", None, None, RED),
        ("video", 5, 7, RED),
    ]
    assert [each.is_good for each in library.search(like=hits[0])] == [True, True, False, False]
    assert [each.start for each in library.get("photos/film.mov")] == [None, 0, 2, 5, 7]
    assert library.get("photos/film.mov")[0].caption == BLUE


def test_a_persons_words_are_searched_wherever_they_are(library, monkeypatch):
    write_shots(Path("photos/film.mov"), ("white", 2), ("blue", 3))
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = "Grandfather's boats"
    Image.new("RGB", (8, 8), "lime").save("photos/d.jpg", exif=exif)
    library.add("photos")
    Path("photos/b.txt").write_text("Zoë at the fête", encoding="utf-16")
    assert library.add("photos").recognised == 1
    library.correct("photos/film.mov", "the eclipse", at=4)
    for query in ('"', "NOT OR *", "a\0b", "\udcff", "x " * 9000):
        assert len(library.search(query)) == 5

    # The tiny text tower knows no pictures, so it is made to favour none.
    monkeypatch.setattr(TextEncoder, "directions", lambda *_: np.zeros((1, 32), np.float32))
    found = [library.search(query, 1)[0] for query in ("zoe", "a boat", "an eclipse")]
    assert [(hit.caption, hit.caption_from, hit.start) for hit in found] == [
        ("Zoë at the fête", "file", None),
        ("Grandfather's boats", "file", None),
        ("the eclipse", "correction", 2),
    ]
    library.correct("photos/film.mov", "", at=4)
    assert not library.search("eclipse", 1)[0].is_good


def test_filters(library):
    Path("photos-2").mkdir()
    for name, taken in {
        "june": "2024:06:30 23:59:59",
        "july": "2024:07:01 00:00:00",
        "never": "0000:00:00 00:00:00",
    }.items():
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        Image.new("RGB", (8, 8)).save(f"photos-2/{name}.jpg", exif=exif)
    library.add("photos-2")

    def found(**filters):
        return sorted(names(library.search("any", **filters)))

    assert found(folder="photos/") == ["a.png", "b.png", "c.png"]
    assert found(until="2024-06") == found(since=2024, until=date(2024, 6, 30)) == ["june.jpg"]
    assert found(since="2024-07") == ["july.jpg"]
    assert found(kind="video") == found(since="2025") == []
    with pytest.raises(UsageError, match="no date"):
        found(since="1/7/2024")


def test_copies_and_near_copies_are_grouped(library):
    shutil.copy("photos/a.png", "photos/copy.png")
    Image.new("RGB", (9, 9), (0, 0, 250)).save("photos/small.jpg")
    library.add("photos")
    assert list(map(names, library.duplicates())) == [["a.png", "copy.png"], ["b.png", "small.jpg"]]
    assert library.duplicates(kind="video") == []


@pytest.fixture
def stored():
    """Random vectors in memory, read in two goes, and their exact values. Every tenth has a near copy."""
    random = np.random.default_rng(0)
    exact = random.standard_normal((9000, 200))
    exact[1::10] = exact[::10] + 0.1 * exact[1::10]
    exact, vectors = unit_length(exact), Vectors()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE embeddings (moment INTEGER PRIMARY KEY, vector)")
        for part in (exact[:100], exact[100:]):
            database.executemany("INSERT INTO embeddings VALUES (NULL, ?)", [[pack(each)] for each in part])
            vectors.update(database)
    return vectors, exact


def test_the_scan_and_the_search_for_pairs_agree_with_exact_products(stored):
    vectors, exact = stored
    np.testing.assert_allclose(vectors.rough_cosines(exact[7]), exact @ exact[7], atol=0.01)
    labels = label_alike(*split(list(map(pack, exact))), 0.96)
    assert labels.tolist() == [at - (at % 10 == 1) for at in range(len(exact))]


def test_each_format_keeps_names_and_captions_as_text(library):
    name, caption = 'photos/=<b>"x"&.png', "=<script>alert(1)</script>\x1b"
    Path("photos/a.png").rename(name)
    library.add("photos")
    library.correct(name, caption)
    hits = [library.search(like=name, count=1)]
    assert (
        format_hits(hits, "text", "", False) == f"{Path(name).absolute()!s}\t\t1.000\t{caption[:-1]}\\x1b\n"
    )
    assert json.loads(format_hits(hits, "jsonl", "", False))["caption"] == caption
    [row] = csv.DictReader(io.StringIO(format_hits(hits, "csv", "", True)))
    assert (row["caption"][:2], row["group"]) == ("'=", "1")
    page = lxml.html.fromstring(format_hits(hits, "html", "<i>", False))
    assert not page.xpath("//script | //b | //i")
    assert page.xpath("//img/@src")[0].startswith("data:image/jpeg")


def test_the_commands(library, monkeypatch):
    monkeypatch.setenv("LIMNER_LIBRARY", "library.db")
    assert run_limner("correct", "photos/b.png", "the sea").returncode == 0
    Path("photos/junk.png").write_text("junk")
    indexed = run_limner("index", "photos", "--xmp", "--full-names")
    assert (indexed.returncode, indexed.stderr.splitlines()[-1]) == (1, "XMP: 3 done, 0 skipped, 0 failed")
    assert "the sea" in Path("photos/b.png.xmp").read_text()
    found = run_limner("search", "--like", "photos/b.png", "-n", 1, "--format", "jsonl")
    assert (
        json.loads(found.stdout).items()
        >= {"path": str(Path("photos/b.png").absolute()), "caption": "the sea"}.items()
    )
    Image.new("RGB", (8, 8), "yellow").save("other.png")
    said = run_limner("search", "--like", "other.png", "-o", "sheet.html").stderr
    assert "Nothing matches well" in said
    assert "sheet.html: 3 listed" in said
    assert Path("sheet.html").read_text().count("<figure>") == 3
    assert (
        run_limner("search", "").returncode == run_limner("search", "any", "-o", "sheet.html").returncode == 2
    )


def test_the_shipped_models_find_the_examples_in_two_languages_without_pytorch(tmp_path):
    with without_pytorch():
        library = Library(tmp_path / "library.db")
        library.add(EXAMPLES)
        for query, name in {
            "a tabby cat": "photo.jpg",
            "ein Mann mit einer Kamera auf einem Stativ": "clip.mp4",
        }.items():
            best, other = library.search(query)
            assert (Path(best.path).name, best.is_good, other.is_good) == (name, True, False)


def test_a_files_name_cannot_leave_its_alt_attribute(library):
    name = 'x" onerror="alert(1).png'
    Path("photos/a.png").rename(path := Path("photos", name))
    library.add("photos")
    page = lxml.html.fromstring(format_hits([library.search(like=str(path), count=1)], "html", "", False))
    [picture] = page.xpath("//img")
    assert (picture.get("alt"), sorted(picture.attrib)) == (name, ["alt", "src"])
