"""SVG, JPEG XL and camera RAW."""

import base64
import gzip
import io
import sys

import numpy as np
import pillow_jxl  # noqa: F401 (It lets Pillow write JPEG XL.)
import pytest
from PIL import Image

from limner import MediaError
from limner.media.optional import _jpeg_xl_size
from limner.media.reader import read_media

RED, WHITE = (255, 0, 0), (255, 255, 255)


def svg(body, prologue=""):
    names = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f'{prologue}<svg {names} width="20mm" height="10mm" viewBox="0 0 20 10">{body}</svg>'.encode()


def encoded(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def ends(source):
    [frame] = read_media(source).frames
    return [frame.getpixel((x, frame.height // 2)) for x in (frame.width // 4, 3 * frame.width // 4)]


def test_an_svg_is_drawn_on_white(tmp_path):
    shape = '<defs><rect id="r" width="10" height="10" fill="&colour;"/></defs><use xlink:href="#r"/>'
    content = svg(shape, '<!DOCTYPE svg [<!ENTITY colour "red">]>')
    (tmp_path / "a.svg").write_bytes(content)
    (tmp_path / "a.svgz").write_bytes(gzip.compress(content))
    assert [ends(tmp_path / name) for name in ("a.svg", "a.svgz")] == [[RED, WHITE]] * 2
    assert read_media(svg("")).frames[0].size == pytest.approx((1024, 512), abs=2)


def test_an_svg_shows_the_pictures_in_it_and_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = encoded(Image.new("RGB", (20, 10), RED), "PNG")
    for name in ("red.png", "#red.png"):
        (tmp_path / name).write_bytes(picture)

    def showing(address, attribute="href"):
        return svg(f'<image width="20" height="10" {attribute}="{address}"/>')

    assert ends(showing(f"data:image/png;base64,{base64.b64encode(picture).decode()}")) == [RED, RED]
    inner = base64.b64encode(showing(tmp_path / "red.png")).decode()
    links = [tmp_path / "red.png", "red.png", "#red.png", f"data:image/svg+xml;base64,{inner}"]
    for address in [*links, f"data:image/png;base64,{inner}"]:
        assert ends(showing(address)) == ends(showing(address, "xlink:href")) == [WHITE, WHITE]
    (tmp_path / "shape").write_text('<rect width="20" height="10" fill="red"/>')
    with pytest.raises(MediaError):
        read_media(svg("&shape;", f'<!DOCTYPE svg [<!ENTITY shape SYSTEM "{tmp_path}/shape">]>'))


@pytest.mark.parametrize("boxed", [False, True])
@pytest.mark.parametrize("size", [(16, 8), (24, 16), (600, 37)])
def test_jpeg_xl_is_read_within_the_limit(monkeypatch, size, boxed):
    image = Image.new("RGBA", size)
    image.paste((*RED, 255), (0, 0, size[0] // 2, size[1]))
    content = encoded(image, "JXL", lossless=True, use_container=boxed)
    assert (ends(content), _jpeg_xl_size(content)) == ([RED, WHITE], size)
    monkeypatch.setenv("LIMNER_MAX_IMAGE_MEGAPIXELS", "0")
    with pytest.raises(MediaError, match=f"{size[0]}x{size[1]} is past the limit"):
        read_media(content)


def test_a_jpeg_that_was_packed_as_jpeg_xl_is_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (32, 16)).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        assert read_media(encoded(image, "JXL", lossless_jpeg=True)).frames[0].size == (16, 32)


def test_a_raw_file_without_a_preview_is_developed_upright():
    mosaic = np.zeros((64, 128), np.uint16)
    mosaic[::2, ::2] = 60000  # the red cells
    tags = {262: 32803, 274: 6, 33421: (2, 2), 33422: b"\0\1\1\2", 50706: b"\1\4\0\0", 50708: "Test"}
    [frame] = read_media(encoded(Image.fromarray(mosaic), "TIFF", tiffinfo=tags)).frames
    assert (frame.size, frame.getpixel((16, 32))) == ((32, 64), RED)


def test_a_monochrome_raw_file_is_developed():
    tags = {262: 34892, 50706: b"\1\4\0\0", 50708: "Test"}
    assert ends(encoded(Image.new("I;16", (128, 64), 60000), "TIFF", tiffinfo=tags)) == [WHITE, WHITE]


def test_a_raw_files_preview_is_used_upright():
    preview, mosaic = Image.new("RGB", (600, 300), RED), Image.fromarray(np.zeros((600, 1200), np.uint16))
    mosaic.encoderinfo = {"tiffinfo": {254: 0, 262: 32803, 33421: (2, 2), 33422: b"\0\1\1\2"}}
    tags = {254: 1, 271: "Test", 272: "Test", 274: 6, 50706: b"\1\4\0\0"}
    [frame] = read_media(
        encoded(preview, "TIFF", tiffinfo=tags, save_all=True, append_images=[mosaic])
    ).frames
    assert (frame.size, frame.getpixel((9, 9))) == ((300, 600), RED)


@pytest.mark.parametrize(
    ("module", "content", "extra"),
    [("resvg_py", svg(""), "svg"), ("pillow_jxl", b"\xff\x0a", "jxl"), ("rawpy", b"FUJIFILMCCD-RAW", "raw")],
)
def test_without_the_extra_it_is_named(monkeypatch, module, content, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MediaError, match=rf"limner\[{extra}\]"):
        read_media(content)
