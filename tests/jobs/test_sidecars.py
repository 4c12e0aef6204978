"""Jobs that write a file beside each input."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from builders import paint, write_video
from limner.datasets import read_dataset

RED, BLUE = "a red square", "青い空と海"
EXISTING_XMP = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><!-- mine -->
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" xmp:Label="a&#xA;b"/>
  <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" {attribute}>
   <dc:subject><rdf:Bag><rdf:li>Zoë</rdf:li><rdf:li>R&amp;D</rdf:li></rdf:Bag></dc:subject>{element}
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>"""
KEPT = {"Rating": 4, "Label": "a\nb", "Subject": ["Zoë", "R&D"]}
DESCRIBED = {"Description": RED, "AltTextAccessibility": RED}


def alternatives(**texts):
    entries = "".join(
        f'<rdf:li xml:lang="{key.replace("_", "-")}">{text}</rdf:li>' for key, text in texts.items()
    )
    return f"<dc:description><rdf:Alt>{entries}</rdf:Alt></dc:description>"


def exiftool(path):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    done = subprocess.run(
        ["exiftool", "-json", "-XMP:all", "--XMP-limner:all", "-Warning", path],
        capture_output=True,
        check=True,
    )
    [tags] = json.loads(done.stdout)
    del tags["SourceFile"]
    return tags


def captions_read_back():
    return {f"photos/{item.id}": "|".join(item.captions) for item in read_dataset("photos").items}


def test_sidecars_are_a_dataset_and_existing_ones_are_kept(job, photos):
    Path("photos/a.TXT").write_text("mine")
    Path("photos/b.png.txt").write_text("mine too")
    assert str(job(format="sidecar").run()) == "1 done, 2 skipped, 0 failed"
    assert captions_read_back() == photos | {"photos/a.png": "mine", "photos/b.png": "mine too"}
    for word in ("first", "first", "second\nline"):
        assert job(format="sidecar", overwrite=True, prepend=word).run().done == 3
    assert captions_read_back() == {name: f"second line {text}" for name, text in photos.items()}


def test_files_with_one_stem_get_a_sidecar_each(job, photos, caplog):
    others = paint({"photos/A.jpg": "blue", "photos/b.png.gif": "red"})
    job("photos/a.png", format="sidecar").run()  # A.jpg counts, though it is not in this job
    assert "photos/a.png: its caption is in a.png.txt, since A.jpg has the same stem" in caplog.text
    job(format="sidecar").run()
    assert captions_read_back() == photos | others
    assert not Path("photos/a.txt").exists()


def test_a_sidecar_that_could_be_either_files_is_an_error(job, shown_files):
    paint({"photos/deep/c.jpg": "red"})
    Path("photos/deep/c.txt").write_text("mine")
    before = shown_files("photos/deep")
    summary = job("photos/deep", format="sidecar").run()
    assert summary.failed[0].cause.startswith(
        "its sidecar c.txt may be c.png's instead; rename it to c.jpg.txt"
    )
    assert (len(summary.failed), shown_files("photos/deep")) == (2, before)


def test_a_sidecar_that_appears_while_the_job_runs_is_kept(job, caplog):
    Path("photos/a.png").write_text("junk")

    def write_by_hand(record):
        Path("photos/b.txt").write_text("mine")

    caplog.handler.addFilter(write_by_hand)
    try:
        assert str(job(format="sidecar").run()) == "1 done, 1 skipped, 1 failed"
    finally:
        caplog.handler.removeFilter(write_by_hand)
    assert Path("photos/b.txt").read_text() == "mine"


def test_a_sidecar_that_cannot_be_written_fails_alone_and_no_picture_is_replaced(job):
    paint({f"photos/{'x' * 255}": "red", "photos/b.txt": "red", os.fsdecode(b"photos/z\xff\n.png"): "red"})
    paint({"photos/deep/d": "red", "photos/deep/d.txt": "blue"})
    Path("photos/a.txt").mkdir()
    pictures = {path: path.read_bytes() for path in map(Path, ["photos/b.txt", "photos/deep/d.txt"])}
    summary = job(format="sidecar", overwrite=True).run()
    assert [error.path for error in summary.failed] == [
        "photos/a.png",
        "photos/deep/d",
        f"photos/{'x' * 255}",
    ]
    assert all(path.read_bytes() == content for path, content in pictures.items())
    assert Path(os.fsdecode(b"photos/z\xff\n.txt")).read_text() == RED + "\n"


def test_exiftool_reads_a_new_xmp_sidecar_and_the_picture_is_untouched(job):
    picture, marks = Path("photos/b.png").read_bytes(), "<b>&amp; ]]> \"'"
    job(format="xmp", prepend=marks + "\x1b").run()
    assert exiftool("photos/b.xmp") == dict.fromkeys(DESCRIBED, f"{marks}\\x1b {BLUE}")
    assert Path("photos/b.png").read_bytes() == picture


@pytest.mark.parametrize(("name", "element"), [("a.xmp", ""), ("a.png.xmp", alternatives(x_default=" "))])
def test_a_description_joins_all_else_in_an_xmp_sidecar(job, name, element):
    sidecar = Path("photos", name)
    sidecar.write_text(EXISTING_XMP.format(attribute="", element=element))
    assert job("photos/a.png", format="xmp").run().done == 1
    assert exiftool(sidecar) == KEPT | DESCRIBED
    assert "<!-- mine -->" in sidecar.read_text()
    assert list(Path("photos").glob("*.xmp")) == [sidecar]


@pytest.mark.parametrize(
    ("attribute", "element", "others"),
    [
        ("", alternatives(fr="à moi", x_default="mine"), {"Description-fr": "à moi"}),
        ("", "<dc:description>mine</dc:description>", {}),
        ('dc:description="mine"', "", {}),
    ],
)
def test_an_existing_description_goes_only_with_overwrite(job, attribute, element, others):
    sidecar = Path("photos/a.xmp")
    sidecar.write_text(content := EXISTING_XMP.format(attribute=attribute, element=element))
    assert job("photos/a.png", format="xmp").run().skipped == 1
    assert sidecar.read_text() == content
    job("photos/a.png", format="xmp", overwrite=True).run()
    assert exiftool(sidecar) == KEPT | DESCRIBED | others


@pytest.mark.parametrize(
    ("name", "tag"),
    [
        *(("d.jpg", each) for each in ("EXIF:ImageDescription", "IPTC:Caption-Abstract", "XPComment")),
        *((f"d.{each}", "XMP-dc:Description") for each in ("jpg", "png", "tif", "webp", "mp4")),
        ("d.jpg", "XMP-iptcCore:AltTextAccessibility"),
        ("d.png", "PNG:Description"),
        ("d.mp4", "ItemList:Description"),
        ("d.mp4", "Keys:Description"),
    ],
)
def test_a_description_in_the_file_itself_is_not_hidden(job, name, tag):
    picture = Image.new("RGB", (32, 32), "red")
    write_video(Path(name), [np.asarray(picture)] * 3) if name == "d.mp4" else picture.save(name)
    exiftool(name)
    subprocess.run(["exiftool", "-q", "-overwrite_original", f"-{tag}=Großvaters Hütte", name], check=True)
    assert (job(name, format="xmp").run().skipped, Path("d.xmp").exists()) == (1, False)
    assert job(name, format="xmp", overwrite=True).run().done == 1


@pytest.mark.parametrize(
    "text",
    [
        "OLYMPUS DIGITAL CAMERA   ",
        "SONY DSC",
        "binary comment",
        "Created with GIMP",
        "DCIM\\100MEDIA\\DJI_1.JPG",
        "  ",
    ],
)
def test_a_cameras_own_text_is_no_description(job, text):
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = text
    Image.new("RGB", (8, 8), "red").save("d.jpg", exif=exif)
    assert job("d.jpg", format="xmp").run().done == 1


@pytest.mark.parametrize(
    ("format_name", "others"),
    [
        ("xmp", {"a.xmp": "described", "a.png.xmp": "bare"}),
        ("xmp", {"a.xmp": "described", "a.cr2": "raw"}),
        ("xmp", {"a.png.json": '{"title": "a.png", "description": "Mine"}'}),
        ("sidecar", {"a.caption": "Mine"}),
        ("sidecar", {"a.png.CAPTION": "Mine"}),
        ("sidecar", {"a.caption": "Mine", "a.jpg": "another picture"}),
    ],
)
def test_a_caption_in_another_sidecar_is_not_hidden(job, shown_files, format_name, others):
    elements = {"described": alternatives(de="Meins"), "bare": ""}
    for name, content in others.items():
        is_xmp = content in elements
        Path("photos", name).write_text(
            EXISTING_XMP.format(attribute="", element=elements[content]) if is_xmp else content
        )
    before = shown_files("photos")
    assert (job("photos/a.png", format=format_name).run().skipped, shown_files("photos")) == (1, before)


def test_a_raw_files_xmp_sidecar_is_not_its_jpegs(job):
    Path("photos/a.cr2").write_text("raw")
    Path("photos/a.xmp").write_text(content := EXISTING_XMP.format(attribute="", element=""))
    job("photos/a.png", format="xmp").run()
    assert (Path("photos/a.xmp").read_text(), exiftool("photos/a.png.xmp")) == (content, DESCRIBED)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("content", [EXISTING_XMP[:200], "<html/>"])
def test_a_damaged_xmp_sidecar_is_left_as_it_is(job, content, overwrite):
    Path("photos/a.xmp").write_text(content)
    summary = job(format="xmp", overwrite=overwrite).run()
    assert (summary.done, [error.path for error in summary.failed]) == (2, ["photos/a.png"])
    assert Path("photos/a.xmp").read_text() == content


@pytest.mark.parametrize("obstacle", ["sidecars", "sidecars/log.db"])
def test_a_job_goes_on_if_its_log_cannot_be_written_or_is_damaged(job, empty_cache, obstacle):
    (empty_cache / obstacle).parent.mkdir(parents=True)
    (empty_cache / obstacle).write_text("neither a folder nor a database" * 50)
    assert [job(format="sidecar", overwrite=True).run().done for _ in range(2)] == [3, 3]
    assert job(format="sidecar", overwrite=True).run().replaced == (3 if obstacle == "sidecars" else 0)
