"""A PNG's texts and colour profile may be large, up to a limit."""

import io
import struct
import tracemalloc
import zlib

import pytest
from PIL import Image, PngImagePlugin

from limner import MediaError
from limner.media.fitted import read_fitted
from limner.media.reader import open_header, read_media

MIB = 2**20
PREFIXES = {
    "tEXt": (b"Note\0", False),
    "zTXt": (b"Note\0\0", True),
    "iTXt": (b"Note\0\1\0en\0Notiz\0", True),
    "iTXt plain": (b"Note\0\0\0\0\0", False),
    "iCCP": (b"Note\0\0", True),
}


@pytest.fixture(autouse=True)
def pillows_own_limits(monkeypatch):
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", MIB)
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_MEMORY", 64 * MIB)


def chunk(kind, size, letter=b"x"):
    prefix, is_packed = PREFIXES[kind]
    content = kind[:4].encode() + prefix + (zlib.compress(letter * size, 1) if is_packed else letter * size)
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))


def png(chunks, before=b"IDAT", colours=("red",)):
    first, *others = (Image.new("RGB", (8, 8), colour) for colour in colours)
    first.save(file := io.BytesIO(), "PNG", save_all=True, append_images=others)
    place = file.getvalue().rindex(before) - 4
    return file.getvalue()[:place] + chunks + file.getvalue()[place:]


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("before", [b"IDAT", b"IEND"])
@pytest.mark.parametrize("kind", PREFIXES)
def test_a_large_text_is_read_within_the_limit(tmp_path, monkeypatch, kind, before, isolated):
    (path := tmp_path / "a.png").write_bytes(png(chunk(kind, 3 * MIB), before))
    assert read_fitted(str(path), 1, None, {"image": 8}, isolated)[1][0, 0, 0].tolist() == [255, 0, 0]
    with open_header(path) as picture:
        picture.getexif()
        assert len(picture.info["icc_profile" if kind == "iCCP" else "Note"]) == 3 * MIB
    monkeypatch.setenv("LIMNER_MAX_PNG_TEXT_MIB", "2")
    refusal = r"a\.png: .* limit of 2 MiB for a PNG; set LIMNER_MAX_PNG_TEXT_MIB"
    with pytest.raises(MediaError, match=refusal):
        read_fitted(str(path), 1, None, {"image": 8}, isolated)
    with pytest.raises(MediaError, match=refusal), open_header(path):
        pass


@pytest.mark.parametrize("kind", ["zTXt", "iTXt", "iCCP"])
@pytest.mark.parametrize(("size", "count"), [(70 * MIB, 1), (MIB // 2, 200)])
def test_a_bomb_is_refused_without_being_held(kind, size, count):
    content = png(chunk(kind, size, b"\xff") * count)  # Pillow does not count an iTXt that is not UTF-8.
    tracemalloc.start()
    try:
        with pytest.raises(MediaError, match="limit of 64 MiB"):
            read_media(content)
        assert tracemalloc.get_traced_memory()[1] < 16 * MIB
    finally:
        tracemalloc.stop()


def test_the_limit_can_be_raised(monkeypatch):
    monkeypatch.setenv("LIMNER_MAX_PNG_TEXT_MIB", "66")
    assert read_media(png(chunk("zTXt", 65 * MIB))).frames[0].size == (8, 8)


def test_an_animations_text_counts_once():
    content = png(chunk("zTXt", 60 * MIB), b"fcTL", ("red", "lime", "blue"))
    colours = [frame.getpixel((0, 0)) for frame in read_media(content, 3).frames]
    assert colours == [(255, 0, 0), (0, 255, 0), (0, 0, 255)]


def test_a_png_inside_an_icon_has_the_limit_too(monkeypatch):
    inner = png(chunk("zTXt", 3 * MIB))
    icon = struct.pack("<3H4B2H2I", 0, 1, 1, 8, 8, 0, 0, 1, 32, len(inner), 22) + inner
    monkeypatch.setenv("LIMNER_MAX_PNG_TEXT_MIB", "2")
    with pytest.raises(MediaError, match="LIMNER_MAX_PNG_TEXT_MIB"):
        read_media(icon)
    monkeypatch.delenv("LIMNER_MAX_PNG_TEXT_MIB")
    assert read_media(icon).frames[0].size == (8, 8)


def test_a_text_with_a_damaged_length_is_called_damaged():
    with pytest.raises(MediaError, match="damaged"):
        read_media(png(b"\x7f" + chunk("tEXt", 10)[1:]))
