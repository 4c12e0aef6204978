"""XMP from a job and from a library, as exiftool reads it."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import limner
import limner.batches
from builders import COLOUR_CAPTIONS, paint, speckled, write_shots

RED = COLOUR_CAPTIONS["red"]
pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not installed")


def tags(path):
    command = [
        "exiftool",
        "-json",
        "-G1",
        "-a",
        "-validate",
        "-warning",
        "-all",
        "--System:all",
        "--MPF:MPImageStart",
        "--MPImage2:MPImageStart",
        path,
    ]
    [found] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {name: value for name, value in found.items() if name != "SourceFile"}


def tag(path, *assignments):
    subprocess.run(["exiftool", "-overwrite_original", "-q", *assignments, path], check=True)


def test_every_field_is_read_back_and_is_on_a_line_of_its_own(library):
    tag("photos/a.png", "-XMP-dc:Subject=Zoë")
    library.add("photos")
    library.correct("photos/b.png", long := "word " * 80 + "end")
    assert str(library.write_xmp(full_names=True)) == "3 done, 0 skipped, 0 failed"
    machine, person = tags("photos/a.png.xmp"), tags("photos/b.png.xmp")
    keywords = list(library.get("photos/a.png")[0].keywords)
    assert machine["XMP-dc:Description"] == machine["XMP-iptcCore:AltTextAccessibility"] == RED
    assert machine["XMP-dc:Subject"] == ["Zoë", *keywords]
    assert (machine["XMP-limner:TextSource"], person["XMP-limner:TextSource"]) == ("machine", "person")
    assert person["XMP-dc:Description"] == long
    assert 240 < len(person["XMP-iptcCore:AltTextAccessibility"]) <= 250
    assert "ExifTool:Warning" not in machine
    lines = Path("photos/a.png.xmp").read_text().splitlines()
    assert all(
        line.startswith("   ") and line.count("<") <= 2 for line in lines if "dc:" in line or "rdf:li" in line
    )


def test_limners_own_text_is_replaced_and_a_persons_never(library, caplog):
    library.write_xmp()
    assert library.write_xmp().done == 0
    dropped = library.get("photos/a.png")[0].keywords[0]
    tag("photos/a.xmp", f"-XMP-dc:Subject-={dropped}", "-XMP-xmp:Rating=4")
    tag("photos/b.xmp", "-XMP-dc:Description=from my photo manager")
    for name in "ab":
        library.correct(f"photos/{name}.png", "corrected")
    library.write_xmp(["photos/a.png", "photos/b.png"])
    ours, theirs = tags("photos/a.xmp"), tags("photos/b.xmp")
    assert (ours["XMP-dc:Description"], ours["XMP-xmp:Rating"]) == ("corrected", 4)
    assert dropped not in np.ravel(ours.get("XMP-dc:Subject", []))
    assert theirs["XMP-dc:Description"] == "from my photo manager"
    assert "b.png: it has a description by a person" in caplog.text
    library.add("photos")
    assert library.get("photos/deep/c.png")[0].caption_from == "model"


def test_a_file_that_changed_since_it_was_indexed_gets_no_xmp(library):
    shutil.copy("photos/b.png", "photos/a.png")
    [error] = library.write_xmp().failed
    assert "run limner index first" in error.cause
    assert not Path("photos/a.xmp").exists()


@pytest.mark.parametrize("has_xmp", [False, True])
@pytest.mark.parametrize(("name", "form"), [("d.jpg", "JPEG"), ("d.jpg", "MPO"), ("d.png", "PNG")])
def test_embedding_changes_neither_the_pixels_nor_other_metadata(library, name, form, has_xmp):
    path = Path("photos", name)
    frames = [
        Image.fromarray(each) for each in np.random.default_rng(0).integers(0, 255, (2, 32, 32, 3), np.uint8)
    ]
    frames[0].save(path, form, **({"save_all": True, "append_images": frames[1:]} if form == "MPO" else {}))
    tag(
        path,
        "-EXIF:Artist=Ada",
        *(["-XMP-xmp:Rating=4"] * has_xmp),
        *(["-IPTC:Keywords=mine"] * (form != "PNG")),
    )
    path.chmod(0o640)

    def pixels():
        with Image.open(path) as picture:
            return [frame.tobytes() for frame in ImageSequence.Iterator(picture)]

    before, pixels_before = tags(path), pixels()
    library.add("photos")
    library.correct(path, "my noise")
    assert library.write_xmp(path, embed=True).done == 1
    after = tags(path)
    assert (pixels(), path.stat().st_mode & 0o777) == (pixels_before, 0o640)
    assert {key: after[key] for key in before} == before
    assert after["XMP-dc:Description"] == "my noise"
    assert ("mine" in after["XMP-dc:Subject"]) == (form != "PNG")
    assert not list(Path("photos").glob("*.xmp"))
    assert library.add("photos").indexed == 0
    assert library.get(path)[0].caption_from == "correction"


def test_a_job_embeds_once_and_leaves_alone_what_it_may_not_change(library, image_model):
    speckled("red").save("photos/d.webp", lossless=True)
    Path("photos/b.png").chmod(0o444)
    tag("photos/deep/c.png", "-XMP-dc:Description=mine")
    untouched = {
        path: Path(path).read_bytes() for path in ("photos/b.png", "photos/deep/c.png", "photos/d.webp")
    }
    job = limner.CaptionJob(
        "photos", model=image_model, format="xmp", embed=True, options=limner.CaptionOptions(keywords=2)
    )
    first, second = job.run(), job.run()
    assert (first.done, second.done, first.failed[0].cause) == (
        2,
        0,
        "it is read-only; leave out --embed for this file",
    )
    assert tags("photos/a.png")["XMP-dc:Description"] == tags("photos/d.xmp")["XMP-dc:Description"] == RED
    assert tags("photos/a.png")["XMP-dc:Subject"] == tags("photos/d.xmp")["XMP-dc:Subject"]
    assert {path: Path(path).read_bytes() for path in untouched} == untouched


def test_a_job_holds_back_the_same(library, image_model, monkeypatch):
    describe = limner.batches.describe
    rated = iter([0.9, 0.1, 0.9, 0.1, 0.1])
    monkeypatch.setattr(
        "limner.batches.describe",
        lambda *given: [
            replace(each, text="A flag in the wind.", support=0.9, usable=next(rated))
            for each in describe(*given)
        ],
    )
    first = limner.CaptionJob("photos", model=image_model, format="xmp").run()
    assert (first.done, [each["path"] for each in first.doubtful]) == (2, ["photos/b.png"])
    assert limner.CaptionJob("photos", model=image_model, format="xmp", min_support=0).run().done == 1


def as_immich_reads(picture, sidecar=None):
    """Immich lays the sidecar's tags over the file's, and takes the first of some names that is not empty.

    These are the rules of its metadata.service.ts at 001c3c6.
    """
    found = {}
    for path in filter(None, (picture, sidecar)):
        found |= json.loads(
            subprocess.run(["exiftool", "-json", path], capture_output=True, check=True).stdout
        )[0]
    lists = (found[name] for name in ("TagsList", "HierarchicalSubject", "Keywords") if name in found)
    return found.get("ImageDescription") or found["Description"], set(np.ravel(next(lists)))


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.parametrize("own", ["-IPTC:Keywords=Pets", "-XMP-digiKam:TagsList=Pets/Biscuit"])
def test_immich_gets_the_caption_over_a_cameras_text_and_the_keywords_beside_a_persons(library, embed, own):
    speckled("red").save("photos/d.jpg")
    tag("photos/d.jpg", "-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA         ", "-EXIF:Make=Olympus", own)
    library.add("photos")
    [hit] = library.get("photos/d.jpg")
    assert [library.write_xmp(hit.path, embed=embed).done for _ in range(2)] == [1, 0]
    written = hit.path if embed else "photos/d.xmp"
    assert as_immich_reads(hit.path, written) == (hit.caption, {own.partition("=")[2], *hit.keywords})
    assert ("ExifTool:Warning" in tags(written), tags(hit.path)["IFD0:Make"]) == (False, "Olympus")


def test_each_file_has_an_outcome_and_a_doubtful_or_thin_caption_is_held_back(library):
    paint(
        {f"photos/{name}.png": colour for name, colour in {"d": "lime", "e": "white", "f": "yellow"}.items()}
    )
    write_shots(Path("photos/film.mov"), ("red", 2), ("blue", 2))
    tag("photos/f.png", "-XMP-dc:Description=theirs")
    library.add("photos")
    rated = {
        "a.png": ("A red flag.", 0.9, 0.8),
        "b.png": ("Ice.", 0.99, None),
        "d.png": ("A cat on a mat.", 0.3, 0.2),
    }
    with closing(sqlite3.connect("library.db")) as database, database:
        for name, values in rated.items():
            query = """UPDATE moments SET (caption, support, usable) = (?, ?, ?)
                WHERE id = (SELECT moment FROM shown WHERE file = ?)"""
            database.execute(query, [*values, library.get(f"photos/{name}")[0].id])
    for name, at in {"e.png": None, "f.png": None, "film.mov": 1}.items():
        library.correct(f"photos/{name}", "mine", at=at)

    def outcomes(summary):
        assert all(bool(each.reason) == (each.status != "written") for each in summary.outcomes)
        return " ".join(f"{Path(each.path).stem}:{each.status}" for each in summary.outcomes)

    assert outcomes(library.write_xmp(corrected=True)) == "e:written f:blocked film:shots"
    Path("photos/deep/c.png").unlink()
    summary = library.write_xmp()
    assert outcomes(summary) == "a:written b:held d:held c:failed e:current f:blocked film:written"
    assert "2 held back" in str(summary)
    assert not Path("photos/b.xmp").exists()
    assert (
        outcomes(library.write_xmp(["photos/b.png", "photos/d.png"], min_support=0.5)) == "b:written d:held"
    )
