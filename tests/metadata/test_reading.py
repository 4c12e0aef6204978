"""Whose words, which date and which place a file has. No model is needed."""

import json
import shutil
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from builders import speckled, write_video
from limner.metadata.facts import read_facts
from limner.metadata.places import place_at
from limner.metadata.takeout import Takeout, family
from photos import exif_of, write_xmp

TAG = ExifTags.Base
JULY = 1562235072  # 2019-07-04T10:11:12 in UTC
NEW_YEAR = 1704076210  # 2024-01-01T02:30:10 in UTC
LONG = "a_holiday_snapshot_with_a_really_long_name_0123"
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not installed")


@pytest.fixture(autouse=True)
def in_new_york(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        yield
    time.tzset()


def facts(name, text_sidecar=None):
    return read_facts(Path(name), Takeout(), text_sidecar)


def photo(name="a.jpg", **exif):
    speckled("red").save(name, exif=exif_of(**exif))
    return name


def exiftool(name, tags):
    subprocess.run(
        ["exiftool", "-q", "-m", *(f"-{tag}={text}" for tag, text in tags.items()), name], check=True
    )


def takeout(name, seconds=JULY, **more):
    stored = {"description": "Biscuit", "photoTakenTime": {"timestamp": str(seconds)}} | more
    Path(name).write_text(json.dumps(stored))


def film(name, **tags):
    def tag(container, _):
        container.metadata.update(tags)

    frames = [np.zeros((32, 32, 3), np.uint8)] * 2
    return write_video(name, frames, prepare=tag, muxer={"movflags": "use_metadata_tags"})


@pytest.mark.parametrize(
    ("picture", "stored"),
    [
        ("a.jpg", "a.jpg.json"),
        ("a.jpg", "a.json"),
        ("a.JPG", "a.jpg.supplemental-metadata.json"),
        ("a.jpg", "a.jpg.suppl.json"),
        ("a.jpg", "a.jpg..json"),
        ("IMG_7(1).jpg", "IMG_7.jpg(1).json"),
        ("IMG_7(1).jpg", "IMG_7(1).jpg.json"),
        ("IMG_8(12).jpg", "IMG_8.jpg.supplemental-metadata(12).json"),
        ("PXL_20190704_101112131.jpg", "PXL_20190704_101112131.jpg.supplemental-metada.json"),
        ("PXL_20190704_101112131.MP(1).jpg", "PXL_20190704_101112131.MP.jpg.supplemental-met(1).json"),
        (f"{LONG}.jpg", f"{LONG[:46]}.json"),
        (f"{LONG}(1).jpg", f"{LONG[:46]}(1).json"),
        ("a-edited.jpg", "a.jpg.supplemental-metadata.json"),
        ("a-bearbeitet(1).jpg", "a.jpg(1).json"),
        ("Zu\u0308rich-modifie\u0301.jpg", "Zürich.jpg.json"),
    ],
)
def test_each_of_takeouts_names(picture, stored):
    takeout(stored, people=[{"name": "Ada"}])
    found = facts(photo(picture))
    assert (found.by_people, found.taken[:10], found.tags) == (["Biscuit"], "2019-07-04", ["Ada"])
    assert family(picture) == family(stored)  # So a rescan notices an edit of it.


def test_no_picture_takes_anothers_json():
    takeout(f"{LONG[:46]}.json", title=f"{LONG}.jpg", description="first")
    takeout(f"{LONG[:46]}(1).json", title=f"{LONG[:46]}4.jpg", description="second")
    takeout("IMG_7.jpg.json")
    Path("labelled.json").write_text('{"description": "boxes", "shapes": []}')
    names = [
        f"{LONG}.jpg",
        f"{LONG[:46]}4.jpg",
        f"{LONG[:46]}5.jpg",
        "IMG_7(1).jpg",
        "IMG_70.jpg",
        "labelled.jpg",
    ]
    assert [facts(photo(each)).by_people for each in names] == [["first"], ["second"], [], [], [], []]


@pytest.mark.parametrize(
    ("camera", "sidecar", "expected"),
    [
        ("2019:07:14 12:00:00", {"xmp:CreateDate": "2024-07-02T09:00:00"}, "2019-07-14T12:00:00"),
        (None, {"xmp:CreateDate": "2024-07-02T09:00:00"}, "2024-07-02T09:00:00"),
        ("2021:03:01 12:00:00", {"exif:DateTimeOriginal": "1987-06-05T10:00+02:00"}, "1987-06-05T10:00:00"),
        ("2021:03:01 12:00:00", {"photoshop:DateCreated": "1987"}, "1987"),
        (None, {"photoshop:DateCreated": "1987-06"}, "1987-06"),
        ("2021:03:01 12:00:00", {"photoshop:DateCreated": "2021-03-01"}, "2021-03-01T12:00:00"),
        (
            "2021:03:01 12:00:00",
            {"exif:DateTimeOriginal": "2021-03-01T12:00:00.25", "photoshop:DateCreated": "1987-06-05"},
            "1987-06-05",
        ),
        ("2023:12:31 21:30:00", {"exif:DateTimeOriginal": "2024-01-01T02:30:00Z"}, "2023-12-31T21:30:00"),
        ("1987:00:00 00:00:00", {}, "1987"),
        ("1987:06:     :  :  ", {}, "1987-06"),
        ("0000:00:00 00:00:00", {"photoshop:DateCreated": "soon"}, None),
        ("2021:02:30 12:00:00", {}, None),
    ],
)
def test_a_corrected_date_beats_the_cameras_which_beats_a_sidecars_own(camera, sidecar, expected):
    write_xmp("a.jpg.xmp", sidecar)
    assert facts(photo(DateTimeOriginal=camera)).taken == expected


@pytest.mark.parametrize(
    ("name", "tags", "expected"),
    [
        ("a.mp4", {}, "2023-12-31T21:30:10"),
        ("a.mp4", {"com.samsung.android.utc_offset": "-0800"}, "2023-12-31T18:30:10"),
        ("a.mov", {"com.apple.quicktime.creationdate": "2023-12-31T16:30:10-1000"}, "2023-12-31T16:30:10"),
        ("a.mp4", {"location": "+34.05-118.24/"}, "2023-12-31T18:30:10"),
        ("VID_20231231_202955.mp4", {}, "2023-12-31T20:30:10"),
        ("PXL_20240101_023010123.mp4", {}, "2023-12-31T21:30:10"),
        ("a.mp4", {"date": "1987"}, "1987"),
    ],
)
def test_a_videos_utc_becomes_the_local_time(name, tags, expected):
    assert facts(film(name, creation_time="2024-01-01T02:30:10Z", **tags)).taken == expected


@pytest.mark.parametrize(
    ("camera", "more", "expected"),
    [
        (None, {}, "2023-12-31T21:30:10"),
        (None, {"geoData": {"latitude": 35.68, "longitude": 139.69}}, "2024-01-01T11:30:10"),
        (None, {"geoData": {"latitude": 0.0, "longitude": 0.0}}, "2023-12-31T21:30:10"),
        ("2023:12:31 18:30:10", {}, "2023-12-31T18:30:10"),
        ("2001:01:01 00:00:07", {}, "2023-12-31T21:30:10"),  # It was corrected in Google Photos.
        ("2001:01:01 00:00:07", {"creationTime": {"timestamp": str(NEW_YEAR)}}, "2001-01-01T00:00:07"),
    ],
)
def test_takeouts_utc_becomes_the_local_time(camera, more, expected):
    takeout("a.jpg.json", NEW_YEAR, **more)
    assert facts(photo(DateTimeOriginal=camera)).taken == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("IMG-20190704-WA0001.jpg", "2019-07-04"),
        ("Screenshot 2019-07-04 at 10.11.12.png", "2019-07-04T10:11:12"),
        ("120190704.jpg", None),
        ("3f20190704c1.jpg", None),
        ("20191399.jpg", None),
    ],
)
def test_a_date_in_a_name_is_the_last_resort(name, expected):
    assert facts(photo(name)).taken == expected


def raw_files():
    """Yield the header of each family of RAW formats, as far as it holds metadata."""
    exif = exif_of(ImageDescription="Ada's loom", DateTimeOriginal="2019:07:14 12:00:00")
    exif[TAG.DNGVersion] = b"\1\4\0\0"
    tiff = exif.tobytes()[6:]
    yield "a.dng", tiff
    yield "a.orf", tiff[:2] + (b"RO" if tiff.startswith(b"II") else b"OR") + tiff[4:]
    yield "a.raf", b"FUJIFILMCCD-RAW ".ljust(148, b"\0") + b"\xff\xd8\xff\xe1\1\0" + exif.tobytes()
    main, details = Image.Exif(), Image.Exif()
    main[TAG.ImageDescription], details[TAG.DateTimeOriginal] = "Ada's loom", "2019:07:14 12:00:00"
    boxes = {b"ftyp": b"crx \0\0\0\1", b"CMT1": main.tobytes()[6:], b"CMT2": details.tobytes()[6:]}
    yield "a.cr3", b"".join(struct.pack(">I", 8 + len(body)) + name + body for name, body in boxes.items())


@pytest.mark.parametrize(("name", "header"), list(raw_files()), ids=lambda each: each[:5])
def test_a_raw_file_has_its_description_and_its_date(name, header):
    Path(name).write_bytes(header)
    assert (facts(name).by_people, facts(name).taken) == (["Ada's loom"], "2019-07-14T12:00:00")
    for length in range(0, len(header), 7):
        Path(name).write_bytes(header[:length])
        assert facts(name).taken in (None, "2019-07-14T12:00:00") or length > len(header) - 30


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        (b"ASCII\0\0\0Ada, aged 3; at Oma's: the last summer", "Ada, aged 3; at Oma's: the last summer"),
        (b"UNICODE\0" + "Grüße aus Köln".encode("utf-16-le"), "Grüße aus Köln"),
        (b"UNICODE\0" + "Grüße aus Köln".encode("utf-16-be"), "Grüße aus Köln"),
        (b"UNICODE\0" + "東京の夏祭りで花火を見た".encode("utf-16-be"), "東京の夏祭りで花火を見た"),
        (b"UNICODE\0" + "Дача летом".encode("utf-16-le"), "Дача летом"),
        (bytes(8) + "Zoë".encode() + bytes(20), "Zoë"),
        (bytes(264), None),
        (b"ASCII\0\0\0" + b" " * 30, None),
        (b"ASCII\0\0\0Screenshot", None),
        (b"ASCII\0\0\0oplus_1048576", None),
        (b"ASCII\0\0\0filter: 0; fileterIntensity: 0.0; filterMask: 0; captureOrientation: 90;", None),
        (b'ASCII\0\0\0{"data": {"source": "editor"}}', None),
        (b"\x12\xf8\x0f;\x01\x02\x03\x04JKJK\x07", None),
    ],
)
def test_a_user_comment_counts_if_a_person_wrote_it(comment, expected):
    assert facts(photo(UserComment=comment)).by_people == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("text", "is_label"),
    [
        ("0 0.5 0.5 0.25 0.25\n12 0.1 0.2 1e-05 0.3\n", True),
        ("Car 0.00 0 -1.58 587.01 173.33 614.12 200.12 1.65", True),
        ("gsd:0.14\n27 10 28 11 29 12 30 13 plane 0", True),
        ("377,117,463,117,465,130,378,130,Genaxis Theatre", True),
        ("3", True),
        ('{"boxes": []}', True),
        ("1987", False),
        ("Ada at 3, in 1987", False),
        ("Summer\nAda 12 6 1987", False),
    ],
)
def test_a_label_file_is_no_description(text, is_label):
    Path("a.txt").write_text(text)
    assert facts(photo(), Path("a.txt")).by_people == ([] if is_label else [text])


@pytest.mark.parametrize(
    ("comment", "expected"),
    [("Oma am See, 1962", ["Oma am See, 1962"]), ("Created with GIMP", []), ("Lavc61.3.100", [])],
)
def test_a_jpegs_comment_is_searched_if_a_person_wrote_it(comment, expected):
    speckled("red").save("a.jpg", comment=comment)
    assert (facts("a.jpg").titles, facts("a.jpg").by_people) == (expected, [])


def test_a_png_as_imagemagick_writes_it():
    write_xmp("packet", {"dc:description": "Größe"})
    texts = PngImagePlugin.PngInfo()
    texts.add_text("caption", "Oma")
    for name, block in {"xmp": Path("packet").read_bytes(), "iptc": b"\x1c\2\x19\0\3Ada"}.items():
        texts.add_text(
            f"Raw profile type {name}", f"\n{name}\n{len(block):8}\n{block.hex(chr(10), -36)}\n", zip=True
        )
    speckled("red").save("a.png", pnginfo=texts)
    assert (facts("a.png").by_people, facts("a.png").tags) == (["Oma", "Größe"], ["Ada"])


@needs_exiftool
def test_a_pngs_iptc_as_exiftool_writes_it():
    exiftool(photo("a.png"), {"IPTC:Caption-Abstract": "Größe", "IPTC:Keywords": "Ada"})
    assert (facts("a.png").by_people, facts("a.png").tags) == (["Größe"], ["Ada"])


@needs_exiftool
@pytest.mark.parametrize("tag", ["AllDates", "DateTimeOriginal", "XMP-photoshop:DateCreated"])
def test_a_date_that_is_corrected_in_some_fields_beats_the_old_one_in_the_others(tag):
    exported = """EXIF:DateTimeOriginal EXIF:CreateDate XMP:CreateDate XMP-photoshop:DateCreated
    IPTC:DateCreated IPTC:TimeCreated IPTC:DigitalCreationDate IPTC:DigitalCreationTime"""  # as by Lightroom
    exiftool(photo(), dict.fromkeys(exported.split(), "2001:02:03 04:05:06"))
    exiftool("a.jpg", {tag: "2019:07:14 12:00:00"})
    assert facts("a.jpg").taken == "2019-07-14T12:00:00"


@needs_exiftool
@pytest.mark.parametrize("name", ["a.jpg", "a.dng"])
def test_tags_titles_people_and_places_as_exiftool_writes_them(name):
    fields = TiffImagePlugin.ImageFileDirectory_v2()
    fields[TAG.DNGVersion] = b"\1\4\0\0"
    speckled("red").save(name, **({"format": "TIFF", "tiffinfo": fields} if name == "a.dng" else {}))
    tags = {
        "XMP-dc:Subject": "Quillon",
        "XMP-lr:HierarchicalSubject": "Pets|Biscuit",
        "XMP-digiKam:TagsList": "Trips/Baltic",
        "IPTC:Keywords": "heirloom",
        "XPKeywords": "attic;loom",
        "XMP-iptcExt:PersonInImage": "Ada",
        "XMP-mwg-rs:RegionName": "Bea",
        "XMP-MP:RegionPersonDisplayName": "Cy",
        "XMP-dc:Title": "Marnock",
        "IPTC:ObjectName": "The mill",
        "IPTC:Sub-location": "Goethestraße",
        "XMP-photoshop:City": "Alfama",
        "IPTC:DateCreated": "1987:06:05",
        "GPSLatitude*": "38.712",
        "GPSLongitude*": "-9.13",
    }
    exiftool(name, tags)
    found = facts(name)
    people = {"Ada", "Bea", "Cy"}
    assert set(found.tags) == people | {
        "Quillon",
        "Pets",
        "Biscuit",
        "Trips",
        "Baltic",
        "heirloom",
        "attic",
        "loom",
    }
    assert (found.titles, found.taken, found.by_people) == (["Marnock", "The mill"], "1987-06-05", [])
    assert found.place[:3] == ("Alfama", "Lisbon", "Portugal")
    assert {"Goethestraße", "Lisbon"} <= set(found.place.others)


@pytest.mark.parametrize(
    ("position", "expected"),
    [
        ((38.7139, -9.1334), ("Lisbon", "Lisbon", "Portugal")),
        ((38.7979, -9.3907), ("Sintra", "Lisbon", "Portugal")),
        ((48.8584, 2.2945), ("Paris", "Île-de-France", "France")),
        ((40.7580, -73.9855), ("New York City", "New York", "United States")),
        ((40.7300, -74.0650), ("Jersey City", "New Jersey", "United States")),
        ((-33.8568, 151.2153), ("Sydney", "New South Wales", "Australia")),
        ((37.5796, 126.9770), ("Seoul", "Seoul", "South Korea")),
        ((30.0, -40.0), ("", "", "")),
        ((90.0, 180.0), ("", "", "")),
    ],
)
def test_a_position_is_named_by_its_town_and_not_its_district(position, expected):
    assert place_at(*position)[:3] == expected


@pytest.mark.parametrize(
    ("position", "country"),
    [
        ((41.8992, 12.4731), "Italy"),  # Piazza Navona
        ((41.9022, 12.4539), "Vatican City"),
        ((43.0790, -79.0788), "Canada"),  # Horseshoe Falls
        ((48.5720, 7.7950), "France"),  # Strasbourg's bank of the Rhine
        ((32.5560, -117.0470), "United States"),  # San Ysidro
        ((-25.6866, -54.4450), "Argentina"),  # Iguazú
    ],
)
def test_a_position_near_a_border_is_in_its_own_country(position, country):
    assert place_at(*position).country == country
