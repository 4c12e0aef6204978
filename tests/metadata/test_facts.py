"""A person's words in a picture's metadata, as a library and a sidecar then hold them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from lxml import etree

import limner
from builders import speckled, write_video

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not installed")
AS_UTF_8 = ["-charset", "iptc=utf8", "-CodedCharacterSet=utf8"]


@pytest.fixture
def indexed(tmp_path, monkeypatch, image_model):
    """Tags a new picture with exiftool, and gives the library that holds it."""
    monkeypatch.chdir(tmp_path)

    def index(name, *arguments):
        speckled("red").save(name)
        subprocess.run(["exiftool", "-q", "-overwrite_original", *arguments, name], check=True)
        library = limner.Library("library.db")
        library.add(name, model=image_model)
        return library

    return index


@pytest.mark.parametrize(
    ("name", "tag", "options"),
    [
        *((name, "EXIF:ImageDescription", []) for name in ("a.jpg", "a.tif", "a.png", "a.webp")),
        ("a.jpg", "EXIF:ImageDescription", ["-charset", "exif=latin"]),
        ("a.jpg", "IPTC:Caption-Abstract", []),
        ("a.tif", "IPTC:Caption-Abstract", []),
        ("a.jpg", "IPTC:Caption-Abstract", AS_UTF_8),
        ("a.jpg", "IPTC:Caption-Abstract", AS_UTF_8[:2]),
        ("a.jpg", "MWG:Description", []),
        ("a.jpg", "XPComment", []),
        ("a.png", "PNG:Description", []),
        ("a.png", "PNG:Description", ["-L"]),
    ],
)
def test_a_description_keeps_its_accents(indexed, name, tag, options):
    text = "Jürgen's “Straße” café"
    assignment = f"-{tag}={text}".encode("cp1252" if "-L" in options else "utf-8")
    assert indexed(name, *options, assignment).get(name)[0].caption == text


def test_a_videos_description_in_latin_1(tmp_path, image_model):
    clip = tmp_path / "a.mp4"
    write_video(clip, [np.zeros((32, 32, 3), np.uint8)] * 3)
    subprocess.run(
        ["exiftool", "-q", "-overwrite_original", "-ItemList:Description=Z_rich", clip], check=True
    )
    clip.write_bytes(clip.read_bytes().replace(b"Z_rich", b"Z\xfcrich"))
    library = limner.Library(tmp_path / "library.db")
    library.add(clip, model=image_model)
    assert library.get(clip)[0].caption == "Zürich"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-IPTC:Keywords=Zürich", "-IPTC:Keywords=café"], ["Zürich", "café"]),
        ([*AS_UTF_8, "-IPTC:Keywords=Łódź", "-IPTC:Keywords=東京"], ["Łódź", "東京"]),
        (["-IPTC:Keywords=Łódź", "-XMP-dc:Subject=Łódź", "-IPTC:Keywords=Łó"], ["Łódź", "?ó"]),
        ([*AS_UTF_8, f"-IPTC:Keywords={'東' * 30}", f"-XMP-dc:Subject={'東' * 30}"], ["東" * 30]),
    ],
)
def test_keywords_keep_their_accents_in_a_sidecar(indexed, arguments, expected):
    library = indexed("a.jpg", *arguments)
    library.write_xmp()
    written = [each.text for each in etree.parse("a.xmp").iterfind(".//{*}subject//{*}li")]
    assert written == [*expected, *library.get("a.jpg")[0].keywords]


@pytest.mark.parametrize(
    ("tag", "text"),
    [
        *(
            (tag, text)
            for tag in ("EXIF:ImageDescription", "XMP-dc:Description")
            for text in ("Grandpas digital camera", "MY DIGITAL CAMERA", "Our DSC", "DCIM/ was full by noon")
        ),
        ("XMP-dc:Description", "Screenshot"),
        ("IPTC:Caption-Abstract", "Digital Camera"),
    ],
)
def test_a_persons_words_are_not_taken_for_a_cameras(indexed, tag, text):
    library = indexed("a.jpg", f"-{tag}={text}")
    before = Path("a.jpg").read_bytes()
    library.write_xmp(embed=True)
    assert (library.get("a.jpg")[0].caption, Path("a.jpg").read_bytes()) == (text, before)
