"""Seeded damage to every format gives frames or one line, and a bug of Limner's is never taken for damage."""

import gzip
import io
import random
import subprocess
import sys
from functools import partial

import av
import numpy as np
import pillow_heif
import pillow_jxl  # noqa: F401 (It lets Pillow write JPEG XL.)
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from builders import numbered_frames, write_video
from limner import MediaError
from limner.media import images, videos
from limner.media.fitted import read_fitted
from limner.media.reader import open_header, open_media, read_media, read_parts
from limner.media.shots import SegmentLengths

NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8))
SVG = b"""<svg xmlns="http://www.w3.org/2000/svg" xmlns:x="http://www.w3.org/1999/xlink" viewBox="0 0 200 10">
<path id="a" d="M1 1L9 9Z" stroke="red" stroke-width="2"/><use x:href="#a" transform="scale(2)"/></svg>"""


def picture(mode="RGB", frames=1, **options):
    def write(path):
        exif = Image.Exif()
        exif[274], exif[270] = 6, "noise"
        profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        more = [NOISE.rotate(9 * turn).convert(mode) for turn in range(1, frames)]
        # Pillow crashes if it writes an animated AVIF with EXIF.
        extras = {"save_all": True, "append_images": more} if more else {"exif": exif.tobytes()}
        NOISE.convert(mode).save(path, icc_profile=profile, **options, **extras)

    return write


def video(codec, count=12, **options):
    return lambda path: write_video(path, numbered_frames(count), codec=codec, **options)


def deep_colour(codec, pix_fmt):
    def write(path):
        encoder = av.CodecContext.create(codec, "w")
        encoder.width, encoder.height, encoder.pix_fmt = *NOISE.size, pix_fmt
        frame = av.VideoFrame.from_ndarray(np.asarray(NOISE, np.uint16) * 4, format=pix_fmt)
        path.write_bytes(b"".join(map(bytes, encoder.encode(frame) + encoder.encode())))

    return write


def write_raw(path):
    tags = {262: 32803, 274: 6, 33421: (2, 2), 33422: b"\0\1\1\2", 50706: b"\1\4\0\0", 50708: "Test"}
    Image.new("I;16", (32, 24), 9000).save(path, "TIFF", tiffinfo=tags)


WRITERS = {
    **{f"a.{each}": picture() for each in ("jpg", "png", "webp", "bmp", "tif", "avif", "jp2", "ppm", "jxl")},
    **{f"a.{each}": picture("RGBA") for each in ("ico", "qoi", "tga", "sgi")},
    **{
        f"palette.{each}": picture("P", transparency=1) for each in ("png", "gif", "bmp", "tif", "pcx", "tga")
    },
    **{f"moving.{each}": picture(frames=3) for each in ("gif", "png", "webp", "avif", "mpo", "tif")},
    "progressive.jpg": picture("CMYK", progressive=True),
    "float.tif": picture("F", compression="tiff_lzw"),
    "deep.png": deep_colour("png", "rgb48be"),
    "deep.tif": deep_colour("tiff", "rgb48le"),
    "a.heic": lambda path: pillow_heif.from_pillow(NOISE).save(path),
    "a.svg": lambda path: path.write_bytes(SVG),
    "a.svgz": lambda path: path.write_bytes(gzip.compress(SVG, mtime=0)),
    "a.dng": write_raw,
    **{f"a.{each}": video("libx264") for each in ("mp4", "mkv", "ts", "h264")},
    **{f"long.{each}": video("mpeg2video", 320) for each in ("mkv", "ts")},
    "a.webm": video("libvpx-vp9", pix_fmt="yuva420p"),
    "a.avi": video("mpeg4"),
    "a.flv": video("flv"),
    "a.wmv": video("wmv2"),
    "a.mov": video("png", pix_fmt="rgb24"),
    "a.y4m": video("rawvideo", 3),
}


def damaged(whole, generator):
    if generator.random() < 0.2:
        return whole[: generator.randrange(len(whole))]
    content = bytearray(whole)
    for _ in range(generator.choice([1, 2, 8])):
        # Headers lie at either end.
        place = generator.randrange(min(len(whole), generator.choice([64, 400, 1200, len(whole)])))
        content[generator.choice([place, place, -place])] = generator.choice(
            [0, 1, 2, 255, generator.randrange(256)]
        )
    return content


def read_header(path):
    with open_header(path) as content:
        if not isinstance(content, Image.Image):
            videos.read_tags(content)


READERS = [
    lambda path: read_media(path, 2, 8),
    lambda path: list(read_parts(path, SegmentLengths(1, 10), 2, lambda _: np.zeros(1), 8)),
    read_header,
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_gives_frames_or_one_line(tmp_path, monkeypatch, name):
    monkeypatch.setenv("LIMNER_MAX_IMAGE_MEGAPIXELS", "2")
    monkeypatch.setenv("LIMNER_MAX_FRAME_MEGAPIXELS", "1")
    generator, path = random.Random(0), tmp_path / name
    WRITERS[name](path)
    whole = path.read_bytes()
    assert read_media(path).frames
    for _ in range(15):
        path.write_bytes(damaged(whole, generator))
        for read in READERS:
            try:
                read(path)
            except MediaError as error:
                assert (error.path, "\n" in error.cause) == (str(path), False)


@pytest.mark.parametrize("key", ["icc_profile", "nclx_profile", "duration"])
@pytest.mark.parametrize("frames", [1, 3])
def test_a_png_text_is_not_taken_for_what_pillow_keeps_under_its_name(tmp_path, key, frames):
    texts = PngImagePlugin.PngInfo()
    texts.add(b"tEXt", key.encode() + b"\0words")
    picture(frames=frames, pnginfo=texts)(tmp_path / "a.png")
    assert read_media(tmp_path / "a.png").frames[0].mode == "RGB"


def test_a_closed_file_and_an_impossible_name_are_errors():
    (file := io.BytesIO()).close()
    for source in (file, "a\0.jpg", "\ud800.jpg"):
        with pytest.raises(MediaError):
            read_media(source)


@pytest.mark.parametrize("bug", [TypeError(), ValueError(), OSError(), FileNotFoundError(2, "", "ours")])
@pytest.mark.parametrize("opener", [open_media, open_header])
def test_a_bug_in_the_callers_block_stays_a_bug(tmp_path, opener, bug):
    NOISE.save(tmp_path / "a.png")
    with pytest.raises(type(bug)), opener(tmp_path / "a.png"):
        raise bug


def test_an_unknown_keyword_for_pyav_stays_a_bug(tmp_path, monkeypatch):
    WRITERS["a.mp4"](tmp_path / "a.mp4")
    real = av.open
    monkeypatch.setattr(av, "open", lambda *given, **named: real(*given, **named, unknown=1))
    with pytest.raises(TypeError, match="unknown"):
        read_media(tmp_path / "a.mp4")


@pytest.mark.parametrize("method", ["seek", "load", "getexif"])
def test_a_wrong_call_of_pillow_stays_a_bug(tmp_path, monkeypatch, method):
    WRITERS["moving.png"](tmp_path / "a.png")
    with open_media(tmp_path / "a.png") as (image, _):
        real = getattr(image, method)
        monkeypatch.setattr(image, method, partial(real, unknown=1))
        with pytest.raises(TypeError, match="unknown"):
            images.sample_animation(image, 2)


def test_a_bug_in_a_helper_comes_with_its_traceback(tmp_path):
    NOISE.save(path := tmp_path / "a.png")
    with pytest.raises(RuntimeError, match=r'(?s)a\.png.*Traceback.*fitted\.py", line.*KeyError'):
        read_fitted(str(path), 1, None, {}, isolated=True)
    assert read_fitted(str(path), 1, None, {"image": 32}, isolated=True)[1].shape == (1, 24, 32, 3)


def test_a_script_needs_no_main_guard_and_its_helpers_end_when_it_is_killed(tmp_path):
    NOISE.save(path := tmp_path / "a.png")
    (script := tmp_path / "script.py").write_text(
        "import os, signal, sys\n"
        "from limner.media.fitted import read_fitted\n"
        "print(read_fitted(sys.argv[1], 1, None, {'image': 32}, isolated=True)[0], flush=True)\n"
        "os.kill(os.getpid(), signal.SIGTERM)\n"
    )
    # A helper that lived on would hold standard error open, and the wait would run out.
    done = subprocess.run([sys.executable, script, path], capture_output=True, timeout=60, check=False)
    assert (done.stdout.split(), done.stderr) == ([b"image"], b"")
