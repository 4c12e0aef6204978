"""A person's tags, dates and places, as a library finds, lists and counts them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, TiffImagePlugin

from builders import EXAMPLES
from limner import Library
from limner.encoder.images import ImageEncoder
from limner.encoder.texts import TextEncoder
from limner.library.listing import format_hits
from photos import exif_of, scene, write_film, write_xmp

LISBON, PORTO, NICE = (38.7139, -9.1334), (41.1496, -8.611), (43.7031, 7.2661)
ALBUM = {
    "2019/tram": ("2019:07:14 12:00:00", LISBON, {"dc:subject": ["Quillon", "Goethestraße"]}),
    "2019/bridge": ("2019:12:31 23:30:00", PORTO, {"dc:title": "İzmir Marnock"}),
    "2021/castle": ("2021:03:01 12:00:00", LISBON, {"Iptc4xmpExt:PersonInImage": ["Zoë Łukasz"]}),
    "2021/beach": ("2021:08:01 12:00:00", NICE, {"dc:description": "去年の夏に東京タワーへ行きました"}),
    "scans/mill": (None, None, {"photoshop:DateCreated": "1987", "dc:description": "我们在北京的长城上"}),
    "scans/loom": (None, None, {"photoshop:DateCreated": "1987-06", "dc:subject": ["ΟΔΥΣΣΕΎΣ", "हिंदी"]}),
    "scans/class": (None, None, {"dc:description": "The class of 2019 goes to Lisbon"}),
}


def names(hits):
    return [Path(hit.path).stem for hit in hits]


def counts(found):
    return {each.label: each.count for each in found}


@pytest.fixture(scope="module")
def album(tmp_path_factory, image_model):
    folder = tmp_path_factory.mktemp("album")
    for seed, (name, (taken, position, fields)) in enumerate(ALBUM.items()):
        (folder / name).parent.mkdir(exist_ok=True)
        scene(seed).save(folder / f"{name}.jpg", exif=exif_of(position, DateTimeOriginal=taken))
        write_xmp(folder / f"{name}.jpg.xmp", fields)
    library = Library(folder / "library.db")
    library.add(folder, model=image_model)
    return library


@pytest.fixture
def by_words(monkeypatch):
    """The tiny text tower knows no pictures, so it is made to favour none."""
    monkeypatch.setattr(TextEncoder, "directions", lambda *_: np.zeros((1, 32), np.float32))


@pytest.mark.parametrize(
    ("name", "queries"),
    [
        ("tram", ["Quillon", "quillon's", "Goethestraße", "GOETHESTRASSE"]),
        ("bridge", ["Marnock", "İzmir", "izmir", "IZMIR", "Porto"]),
        ("castle", ["Zoë", "Zoe\u0308", "zoe lukasz"]),
        ("beach", ["東京", "東京タワー", "夏", "France"]),
        ("mill", ["北京", "长城", "北京的长城"]),
        ("loom", ["Οδυσσεύς", "हिंदी"]),
    ],
)
def test_a_word_finds_its_own_spelling_in_any_script(album, by_words, name, queries):
    for query in queries:
        assert names(hit for hit in album.search(query) if hit.is_good) == [name], query


def test_other_characters_in_another_order_do_not_match(album, by_words):
    assert not [query for query in ("京東", "城长", "हद") if album.search(query)[0].is_good]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("beach in Lisbon 2019", ("beach", "Lisbon", "2019", "2019")),
        ("a tram in lisbon, portugal in July 2019", ("a tram", "Lisbon, Portugal", "2019-07", "2019-07")),
        ("Porto 2019", ("", "Porto", "2019", "2019")),
        ("cake on 14 July 2019", ("cake", None, "2019-07-14", "2019-07-14")),
        ("cars from the 1980s", ("cars", None, "1980", "1989")),
        ("snow 2019-2021", ("snow", None, "2019", "2021")),
        ("dogs before 2019", ("dogs", None, None, "2018-12-31")),
        ("a nice beach", ("a nice beach", None, None, None)),
        ("children in nice clothes", ("children in nice clothes", None, None, None)),
        ("a beach in Nice", ("a beach", "Nice", None, None)),
        ("a tram in Oslo", ("a tram in Oslo", None, None, None)),
        ("snow after 2019", ("snow", None, "2020", None)),
        ("snow after December 2019", ("snow", None, "2020-01", None)),
        ("snow after 28 February 2019", ("snow", None, "2019-03-01", None)),
        ("a bill for $2019", ("a bill for $2019", None, None, None)),
    ],
)
def test_a_place_and_a_date_are_taken_out_of_a_query(album, query, expected):
    assert album.understand(query) == expected


def test_they_filter_the_hits_but_hide_no_persons_words(album, by_words):
    assert sorted(names(album.search("beach in Lisbon 2019"))) == ["class", "tram"]
    assert names(album.search("in Portugal")) == ["castle", "bridge", "tram"]
    assert album.search("beach in Porto 2021") == []


def test_without_a_query_the_filters_list_files_by_date(album):
    assert names(album.search()) == ["beach", "castle", "bridge", "tram", "loom", "mill", "class"]
    assert names(album.search(place="lisbon")) == ["castle", "tram"]
    assert names(album.search(keyword="zoe lukasz")) == ["castle"]
    assert names(album.search(since="1987-01-01", until="1987-12-31")) == ["loom", "mill"]
    assert names(album.search(since="1987-06-01", until="1987-06-30")) == ["loom"]
    assert names(album.search(until="1987-06-29")) == names(album.search(since="1987-07", until="1990")) == []
    assert names(album.search(since="none", checked=True)) == ["class"]
    assert names(album.search("any", sort="date", place="Portugal", until="2019"))[0] in ("bridge", "tram")
    line = format_hits([album.search(count=1)], "text", "", False, dated=True)
    assert line.split("\t")[4:] == ["2021-08-01T12:00:00", "Nice, Provence-Alpes-Côte d'Azur, France\n"]


def test_hits_can_be_ordered_by_date(album, by_words):
    assert names(album.search("Portugal", sort="date"))[:3] == ["castle", "bridge", "tram"]


def test_each_count_is_what_its_filter_gives(album):
    assert counts(album.dates()) == {"2021": 2, "2019": 2, "1987": 2, "No date": 1}
    assert counts(album.dates("2019")) == {"December 2019": 1, "July 2019": 1}
    assert counts(album.places()) == {"Portugal": 3, "France": 1}
    assert counts(album.places("Portugal", since="2021")) == {"Lisbon": 1}
    [top] = album.folders()
    assert counts(album.folders(top.value)) == {"2019": 2, "2021": 2, "scans": 3}
    assert counts(album.keywords(folder=Path(top.value, "2019")))["Quillon"] == 1
    for filters, found in {
        ("since", "until"): [*album.dates(), *album.dates("1987"), *album.dates("2019-07")],
        ("place",): [*album.places(), *album.places("Portugal"), *album.places("Lisbon, Portugal")],
        ("keyword",): album.keywords(),
    }.items():
        assert [album.count(**dict.fromkeys(filters, each.value)) for each in found] == [
            each.count for each in found
        ]


def test_identical_files_keep_their_own_sidecars_facts(library):
    shutil.copy("photos/a.png", "photos/copy.png")
    for name, year in {"a": "1987", "copy": "1990"}.items():
        write_xmp(f"photos/{name}.xmp", {"photoshop:DateCreated": year, "dc:description": f"in {year}"})
    library.add("photos")
    hits = library.search(until="2000")
    assert [(hit.taken, hit.caption) for hit in hits] == [("1990", "in 1990"), ("1987", "in 1987")]
    assert names(library.search("in 1987")) == ["a"]
    library.correct("photos/a.png", "mine")
    assert [hit.caption for hit in library.search(until="2000")] == ["in 1990", "mine"]


def test_a_damaged_sidecar_is_named(library, caplog):
    Path("photos/a.xmp").write_text("<x:xmpmeta")
    Path("photos/b.png.supplemental-metadata.json").write_text('{"description": "Biscuit",}')
    Path("photos/deep/c.txt").write_text("Biscuit\0 at the lake")
    assert not library.add("photos").failed
    named = [each.split()[3] for each in sorted(caplog.messages)]
    assert named == ["a.xmp", "b.png.supplemental-metadata.json", "c.txt"]


def test_the_keywords_that_limner_wrote_are_not_a_persons_tags(library):
    write_xmp("photos/a.xmp", {"dc:subject": ["Quillon"]})
    library.write_xmp()
    library.add("photos")
    assert [hit.tags for hit in library.browse()] == [("Quillon",), (), ()]


def write_dng(path, picture):
    fields = TiffImagePlugin.ImageFileDirectory_v2()
    fields[ExifTags.Base.DNGVersion], fields[ExifTags.Base.WhiteLevel] = b"\1\4\0\0", 255
    picture.convert("L").save(path, "TIFF", tiffinfo=fields)
    photometric = b"\x06\x01\x03\x00\x01\x00\x00\x00"  # It becomes "linear raw".
    Path(path).write_bytes(Path(path).read_bytes().replace(photometric + b"\1\0", photometric + b"\x4c\x88"))


def test_a_raw_file_or_a_live_photos_film_is_one_hit_with_its_picture(library, by_words):
    pytest.importorskip("rawpy")
    grey = scene(0).convert("L").convert("RGB")
    for stem in ("raw", "live", "long"):
        grey.save(f"photos/{stem}.JPG", exif=exif_of(DateTimeOriginal="2020:01:01 10:00:00", Model=stem))
    write_dng("photos/raw.DNG", grey)
    write_xmp(
        "photos/raw.DNG.xmp", {"dc:subject": ["Quillon"], "exif:DateTimeOriginal": "2020-01-01T10:00:00"}
    )
    for stem, count in {"live": 25, "long": 100}.items():
        write_film(f"photos/{stem}.MOV", [np.asarray(grey)] * count)
    assert not library.add("photos").failed
    listed = {
        Path(hit.path).name: list(map(os.path.basename, hit.companions)) for hit in library.search(count=99)
    }
    assert {name: others for name, others in listed.items() if len(name) > 5} == {
        "raw.JPG": ["raw.DNG"],
        "live.JPG": ["live.MOV"],
        "long.JPG": [],
        "long.MOV": [],
    }
    assert not [hit for group in library.duplicates() for hit in group if hit.path.endswith("DNG")]
    assert "with raw.DNG" in format_hits([library.search("Quillon", 1)], "text", "", False)
    library.correct("photos/raw.DNG", "mine")
    assert [(Path(hit.path).name, hit.caption) for hit in library.corrections()] == [("raw.JPG", "mine")]
    Path("photos/raw.JPG").unlink()
    library.add("photos")
    assert ([Path(hit.path).name for hit in library.corrections()], library.unattached()) == (["raw.DNG"], [])


def test_a_vocabulary_tags_what_is_there_and_what_comes_without_embedding_again(tmp_path, monkeypatch):
    library = Library(tmp_path / "library.db")
    library.add(EXAMPLES / "photo.jpg")
    own = library.browse()[0].keywords
    with monkeypatch.context() as patch:
        patch.delattr(ImageEncoder, "embed")
        library.add(EXAMPLES / "photo.jpg", vocabulary=["submarine", "kitty | dog"])
        assert counts(library.keywords()) == {"kitty": 1}
        # The limit of a good match suits each query.
        queries = ["cat", "fur", "xqzv kkk", "submarine"]
        assert [library.search(query)[0].is_good for query in queries] == [True, True, False, False]
    Image.open(EXAMPLES / "photo.jpg").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(tmp_path / "cat.jpg")
    scene(0).save(tmp_path / "other.jpg")
    library.add(tmp_path)
    assert [hit.keywords for hit in library.browse(folder=tmp_path)] == [("kitty",), ()]
    library.add(tmp_path, vocabulary=[])
    assert library.get(EXAMPLES / "photo.jpg")[0].keywords == own
