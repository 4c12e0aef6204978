import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from builders import frame_numbers, numbered_frames, write_video
from limner import MediaError, UsageError
from limner.media.reader import read_media

RED, GREEN, BLUE, GREY = (200, 30, 30), (30, 200, 30), (30, 30, 200), (128, 128, 128)


def quadrants():
    picture = Image.new("RGB", (64, 48), GREY)
    for colour, box in [(RED, (0, 0, 32, 24)), (GREEN, (32, 0, 64, 24)), (BLUE, (0, 24, 32, 48))]:
        picture.paste(colour, box)
    return picture


def encoded(picture, image_format, **options):
    buffer = io.BytesIO()
    picture.save(buffer, image_format, **options)
    return buffer.getvalue()


def as_heic(picture, orientation=1):
    """In another process, so that the writer's plug-in does not stand in for the reader under test."""
    script = (
        "import io, sys, pillow_heif; from PIL import Image; pillow_heif.register_heif_opener();"
        f"exif = Image.Exif(); exif[274] = {orientation};"
        "Image.open(io.BytesIO(sys.stdin.buffer.read())).save(sys.stdout.buffer, 'HEIF', exif=exif.tobytes())"
    )
    command = [sys.executable, "-c", script]
    return subprocess.run(command, input=encoded(picture, "PNG"), capture_output=True, check=True).stdout


def assert_shows(source, expected, tolerance=6):
    media = read_media(source, frames=4)
    assert media.kind == "image"
    [frame] = media.frames
    assert (frame.mode, frame.size) == ("RGB", expected.size)
    assert np.abs(np.asarray(frame, int) - np.asarray(expected.convert("RGB"), int)).mean() <= tolerance


def cause_of(source):
    with pytest.raises(MediaError) as caught:
        read_media(source)
    assert "\n" not in str(caught.value)
    return caught.value.cause


@pytest.mark.parametrize("name", ["picture", "PICTURE.JPG", "picture.mp4", "picture.txt"])
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"])
def test_formats_are_decoded_by_content(tmp_path, image_format, name):
    (tmp_path / name).write_bytes(encoded(quadrants(), image_format))
    assert_shows(tmp_path / name, quadrants())


def test_heic_is_decoded_and_turned_once():
    assert_shows(as_heic(quadrants()), quadrants())
    assert_shows(as_heic(quadrants().rotate(90, expand=True), orientation=6), quadrants())


@pytest.mark.parametrize(
    ("mode", "image_format"), [("L", "JPEG"), ("P", "PNG"), ("1", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")]
)
def test_colour_modes(mode, image_format):
    picture = quadrants().convert(mode)
    assert_shows(encoded(picture, image_format), picture)


@pytest.mark.parametrize(
    ("dtype", "white", "image_format"),
    [
        ("<u2", 65535, "PNG"),
        ("<u2", 65535, "TIFF"),
        (">u2", 65535, "TIFF"),
        ("i4", 65535, "TIFF"),
        ("f4", 1, "TIFF"),
    ],
)
def test_deep_greyscale_is_scaled_not_clipped(dtype, white, image_format):
    grey = quadrants().convert("L")
    deep = Image.fromarray((np.asarray(grey) * (white / 255)).astype(dtype))
    assert_shows(encoded(deep, image_format), grey, tolerance=0)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(orientation, image_format):
    upright = np.asarray(quadrants())
    sideways = upright.transpose(1, 0, 2)
    # What a camera stores, from the EXIF standard's table of where row 0 and column 0 lie.
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [sideways, sideways[::-1], sideways[::-1, ::-1], sideways[:, ::-1]]
    exif = Image.Exif()
    exif[274] = orientation
    assert_shows(encoded(Image.fromarray(stored[orientation - 1]), image_format, exif=exif), quadrants())


def test_broken_metadata_does_not_cost_the_picture():
    assert_shows(encoded(quadrants(), "PNG", exif=b"Exif\0\0junk", icc_profile=b"junk"), quadrants())


@pytest.mark.parametrize(("mode", "image_format"), [("RGBA", "PNG"), ("RGBA", "TIFF"), ("LA", "PNG")])
def test_alpha_is_composited_on_white(mode, image_format):
    pixels = np.array([[[0, 0, 0, 0], [0, 0, 0, 128], [0, 0, 0, 255]]], dtype=np.uint8)
    [frame] = read_media(encoded(Image.fromarray(pixels).convert(mode), image_format)).frames
    assert np.asarray(frame).tolist() == [[[255] * 3, [127] * 3, [0] * 3]]


@pytest.mark.parametrize("image_format", ["PNG", "GIF"])
def test_palette_transparency_stays_hidden(image_format):
    picture = quadrants().quantize(4)
    expected = quadrants()
    expected.paste("white", (0, 0, 32, 24))
    assert_shows(encoded(picture, image_format, transparency=picture.getpixel((0, 0))), expected, tolerance=0)


def test_a_transparent_colour_key_stays_hidden():
    white = Image.new("RGB", (4, 4), "white")
    assert_shows(encoded(Image.new("RGB", (4, 4), RED), "PNG", transparency=RED), white, tolerance=0)
    assert_shows(encoded(Image.new("I;16", (4, 4), 900), "PNG", transparency=900), white, tolerance=0)


@pytest.mark.parametrize("image_format", ["MPO", "TIFF"])
def test_a_file_with_several_pictures_gives_the_first(image_format):
    other = Image.new("RGB", (64, 48))
    assert_shows(encoded(quadrants(), image_format, save_all=True, append_images=[other]), quadrants())


def test_a_motion_photo_is_an_image(tmp_path):
    video = write_video(tmp_path / "motion.mp4", numbered_frames(5)).read_bytes()
    assert_shows(encoded(quadrants(), "JPEG") + video, quadrants())


def animation(image_format, count=8, **options):
    first, *rest = map(Image.fromarray, numbered_frames(count))
    return encoded(first, image_format, save_all=True, append_images=rest, lossless=True, **options)


@pytest.mark.parametrize("image_format", ["GIF", "WEBP", "PNG"])
def test_an_animation_is_a_video_sampled_evenly_in_time(image_format):
    media = read_media(animation(image_format, duration=100), frames=4)
    assert (media.kind, frame_numbers(media.frames)) == ("video", [1, 3, 5, 7])
    uneven = animation(image_format, count=4, duration=[100, 100, 100, 900])
    assert frame_numbers(read_media(uneven, frames=4).frames) == [1, 3, 3, 3]
    assert read_media(animation(image_format, count=1), frames=4).kind == "image"


def test_an_apng_poster_is_not_part_of_the_animation():
    assert frame_numbers(read_media(animation("PNG", count=3, default_image=True), frames=2).frames) == [1, 2]


@pytest.mark.parametrize("image_format", ["GIF", "PNG"])
def test_an_animation_cut_short_is_spread_over_what_decodes(image_format):
    whole = animation(image_format, count=40)
    numbers = frame_numbers(read_media(whole[: len(whole) // 2], frames=4).frames)
    assert numbers == sorted(set(numbers))
    assert 10 < numbers[-1] < 25


def display_p3_profile():
    """The sRGB profile with Display P3's primaries, as they are in D50 XYZ."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, values in primaries.items():
        [offset] = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in values))
    return bytes(profile)


@pytest.mark.parametrize(("mode", "image_format"), [("RGB", "JPEG"), ("RGBA", "PNG"), ("P", "PNG")])
def test_an_icc_profile_is_converted_to_srgb(mode, image_format):
    srgb_red_in_p3 = Image.new("RGB", (16, 16), (234, 51, 35))
    picture = srgb_red_in_p3.quantize(2) if mode == "P" else srgb_red_in_p3.convert(mode)
    source = encoded(picture, image_format, icc_profile=display_p3_profile())
    assert_shows(source, Image.new("RGB", (16, 16), (255, 0, 0)), tolerance=3)


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.pdf", encoded(quadrants(), "PDF"), "PDF"),
        ("a.png", b'<?xml version="1.0"?>\n<!-- drawn -->\n<svg xmlns="http://www.w3.org/2000/svg"/>', "SVG"),
        ("a.NEF", encoded(quadrants(), "TIFF"), "camera RAW"),
        ("dng", encoded(quadrants(), "TIFF", tiffinfo={50706: b"\1\4\0\0"}), "camera RAW"),
        ("cr2", b"II*\0\x10\0\0\0CR\2\0" + bytes(64), "camera RAW"),
        ("cr3", b"\0\0\0\x18ftypcrx " + bytes(64), "camera RAW"),
        ("raf", b"FUJIFILMCCD-RAW 0201" + bytes(64), "camera RAW"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_kinds_are_named(tmp_path, name, content, named):
    (tmp_path / name).write_bytes(content)
    assert cause_of(tmp_path / name).startswith(f"{named} is not supported")


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"])
def test_a_picture_cut_short_is_an_error(image_format):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
    whole = encoded(noise, image_format)
    assert "cut short" in cause_of(whole[: len(whole) // 2])


def test_files_that_are_not_media(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 500)
    assert cause_of(b"") == "the file is empty"
    assert cause_of(tmp_path / "notes.txt") == "not an image or a video"
    assert cause_of(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n") == "not an image or a video"
    assert cause_of(tmp_path / "gone.jpg") == "no such file"
    assert cause_of(tmp_path / "pipe.jpg") == "not a regular file"
    assert cause_of(tmp_path) == "a folder, not a file"


def png_header(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_an_image_past_the_limit_is_refused_from_its_header(side):
    assert "250 megapixels for an image; set LIMNER_MAX_IMAGE_MEGAPIXELS" in cause_of(png_header(side, side))


def test_the_limit_is_ours_not_pillows_and_can_be_raised(monkeypatch):
    assert "cut short" in cause_of(png_header(15_000, 15_000))
    monkeypatch.setenv("LIMNER_MAX_IMAGE_MEGAPIXELS", "300")
    assert "cut short" in cause_of(png_header(16_000, 16_000))


def test_pil_images_and_arrays():
    pixels = np.asarray(quadrants())
    for source in (quadrants(), pixels, pixels / 255, pixels.astype(np.uint16) * 257, pixels.astype(int)):
        assert_shows(source, quadrants(), tolerance=0)
    assert_shows(pixels[..., :1], quadrants().getchannel("R"), tolerance=0)
    assert "[height, width, channels]" in cause_of(pixels.transpose(2, 0, 1))
    assert "from 0 to 1" in cause_of(pixels.astype(float))
    with pytest.raises(UsageError, match="not int"):
        read_media(3)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "GIF", "TIFF"])
def test_damaged_bytes_give_frames_or_a_media_error(image_format):
    random = np.random.default_rng(0)
    whole = np.frombuffer(encoded(quadrants(), image_format), dtype=np.uint8)
    for _ in range(40):
        damaged = whole.copy()
        damaged[random.integers(min(len(whole), 400), size=2)] = random.integers(256, size=2)
        try:
            assert read_media(damaged.tobytes()).frames[0].mode == "RGB"
        except MediaError as error:
            assert "\n" not in error.cause


@pytest.mark.parametrize("mode", ["RGB", "CMYK", "L"])
def test_a_large_jpeg_is_decoded_smaller_but_upright_and_no_smaller_than_needed(tmp_path, mode):
    exif, picture = Image.Exif(), Image.linear_gradient("L").resize((2000, 1000)).convert(mode)
    exif[0x0112] = 6
    picture.save(tmp_path / "a.jpg", exif=exif)
    [small], [whole] = (
        read_media(tmp_path / "a.jpg", side_needed=200).frames,
        read_media(tmp_path / "a.jpg").frames,
    )
    assert (small.size, whole.size) == ((250, 500), (1000, 2000))
    assert np.abs(np.asarray(small, float) - np.asarray(whole.reduce(4))).mean() < 1
    with Image.open(tmp_path / "a.jpg") as own:
        read_media(own, side_needed=200)
        assert own.size == (2000, 1000)
