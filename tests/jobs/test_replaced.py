"""--overwrite saves a person's words before it replaces them."""

import json
from pathlib import Path

import pytest
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

import limner

MINE = "Großvaters Hütte"
PACKET = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    f'<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:description="{MINE}"/>'
    "</rdf:RDF></x:xmpmeta>"
)


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data"


def describe(place):
    red, texts = Image.new("RGB", (8, 8), "red"), PngInfo()
    if place == "sidecar":
        Path("photos/a.txt").write_text(MINE, encoding="utf-16")
    elif place == "xmp":
        Path("photos/a.xmp").write_text(PACKET, encoding="utf-8")
    elif place == "exif":
        exif = Image.Exif()
        exif[ExifTags.Base.ImageDescription] = MINE.encode()
        red.save("photos/a.png", exif=exif)
    else:
        texts.add_itxt("XML:com.adobe.xmp", PACKET)
        red.save("photos/a.png", pnginfo=texts, exif=b"Exif\0\0damaged" if place == "beside damage" else b"")
    return {"format": "sidecar" if place == "sidecar" else "xmp", "embed": place not in ("sidecar", "xmp")}


def saved(summary):
    return [json.loads(line) for line in summary.replaced_words.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("place", ["sidecar", "xmp", "embedded", "exif", "beside damage"])
def test_a_persons_description_is_saved_and_limners_own_is_not(job, data_folder, place):
    options = describe(place)
    assert job(**options).run().skipped == 1
    summary = job(overwrite=True, **options).run()
    assert saved(summary) == [{"path": str(Path("photos/a.png").absolute()), "texts": [MINE]}]
    assert str(summary).endswith(f"words were replaced in 1, and are saved in {summary.replaced_words}")
    assert summary.replaced_words.is_relative_to(data_folder)
    assert summary.replaced_words.stat().st_mode & 0o077 == 0
    if place != "exif":  # That field is hidden by XMP, and never changed.
        assert str(job(overwrite=True, **options).run()) == "3 done, 0 skipped, 0 failed"


@pytest.mark.parametrize("place", ["sidecar", "xmp", "embedded"])
def test_nothing_is_replaced_that_cannot_be_saved(job, data_folder, place):
    options = describe(place)
    data_folder.write_text("a file, where the folder should be")
    before = {path: path.read_bytes() for path in Path("photos").glob("a.*")}
    with pytest.raises(limner.JobError, match="replaced"):
        job(overwrite=True, **options).run()
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("name", ["all.csv", "all.jsonl"])
@pytest.mark.parametrize("is_resumed", [False, True])
def test_an_output_with_corrections_is_saved(job, photos, name, is_resumed):
    job(output=name).run()
    assert job(output=name, overwrite=True).run().replaced == 0
    Path(name).write_text(Path(name).read_text().replace(photos["photos/a.png"], "Rex at home"))
    if is_resumed:
        job(output=name).run()
    [line] = saved(job(output=name, overwrite=True).run())
    assert ("Rex at home" in line["texts"][0], "Rex at home" in Path(name).read_text()) == (True, False)


def test_a_library_leaves_a_description_beside_damaged_exif(job, image_model):
    describe("beside damage")
    library = limner.Library("library.db")
    library.add("photos", model=image_model)
    library.write_xmp(embed=True)
    assert MINE.encode() in Path("photos/a.png").read_bytes()
    assert library.get("photos/a.png")[0].caption == MINE
