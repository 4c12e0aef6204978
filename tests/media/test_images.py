import io
import os
import struct
import subprocess
import sys
import zlib

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageFile

from builders import frame_numbers, numbered_frames, write_video
from limner import MediaError, UsageError
from limner.media import images
from limner.media.reader import read_media
from limner.media.walk import find_media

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


def as_heic(picture, orientation=1, **options):
    exif = Image.Exif()
    exif[274] = orientation
    buffer = io.BytesIO()
    # The plug-in is not registered here, so that the reader under test has to do that itself.
    heif = pillow_heif.from_bytes(picture.mode, picture.size, picture.tobytes())
    heif.save(buffer, exif=exif.tobytes(), **options)
    return buffer.getvalue()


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


@pytest.mark.parametrize("name", ["picture", "PICTURE.JPG", "picture.mp4", "picture.txt", "picture.psd"])
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"])
def test_formats_are_decoded_by_content(tmp_path, image_format, name):
    (tmp_path / name).write_bytes(encoded(quadrants(), image_format))
    assert_shows(tmp_path / name, quadrants())


def test_heic_is_decoded_and_turned_once():
    assert_shows(as_heic(quadrants()), quadrants())
    assert_shows(as_heic(quadrants().rotate(90, expand=True), orientation=6), quadrants())


@pytest.mark.parametrize(("orientation", "degrees"), [(3, 180), (6, 90), (8, 270)])
def test_a_heic_with_only_an_exif_orientation_is_upright(orientation, degrees):
    # The writer adds a rotation box for any orientation but 1, so the tag is changed afterwards.
    tag = b"\x01\x12\0\x03\0\0\0\x01\0"
    stored = as_heic(quadrants().rotate(degrees, expand=True))
    assert b"irot" not in stored
    assert_shows(stored.replace(tag + b"\1", tag + bytes([orientation])), quadrants())


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "shown"),
    [
        (1, 13, (189, 75, 62), (189, 75, 62)),
        (12, 13, (189, 75, 62), (204, 64, 55)),
        (12, 13, (234, 51, 35), (255, 0, 0)),
        (9, 16, (97, 97, 97), (101, 101, 101)),
    ],
    ids=["srgb", "display-p3", "edge-of-srgb", "pq"],
)
def test_a_heic_is_converted_by_its_colour_codes(mode, primaries, transfer, stored, shown):
    picture = Image.new("RGB", (64, 64), stored).convert(mode)
    source = as_heic(picture, quality=-1, color_primaries=primaries, transfer_characteristics=transfer)
    assert_shows(source, Image.new("RGB", (64, 64), shown), tolerance=3)
    [frame] = read_media(source).frames
    assert_shows(frame, frame, tolerance=0)  # A frame that is read again is not converted again.


def test_an_avif_is_converted_by_its_colour_codes():
    source = encoded(Image.new("RGB", (64, 64), (189, 75, 62)), "AVIF", quality=100)
    tagged = source.replace(b"colrnclx\0\x01", b"colrnclx\0\x0c")
    assert_shows(tagged, Image.new("RGB", (64, 64), (204, 64, 55)), tolerance=2)


def test_a_heic_is_not_replaced_by_its_thumbnail():
    source = as_heic(quadrants().resize((640, 480)), thumbnails=[128])
    assert read_media(source, side_needed=32).frames[0].size == (640, 480)


def test_the_heic_decoder_is_loaded_only_for_a_heic(tmp_path):
    quadrants().save(tmp_path / "a.jpg")
    (tmp_path / "b.heic").write_bytes(as_heic(quadrants()))
    script = (
        "import sys; from limner.media.reader import read_media\n"
        "for path in sys.argv[1:]: read_media(path); print('pillow_heif' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.jpg", tmp_path / "b.heic"])
    assert output.split() == [b"False", b"True"]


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
        ("<u2", 255, "PNG"),
        ("<u2", 1023, "TIFF"),
        ("<u2", 4095, "PNG"),
        (">u2", 16383, "TIFF"),
        ("i4", 4095, "TIFF"),
        ("f4", 255, "TIFF"),
        ("f4", 4095, "TIFF"),
    ],
)
def test_deep_greyscale_is_scaled_not_clipped(dtype, white, image_format):
    grey = quadrants().convert("L")
    deep = Image.fromarray((np.asarray(grey) * (white / 255)).astype(dtype))
    assert_shows(encoded(deep, image_format), grey, tolerance=0)


@pytest.mark.parametrize("white", [1.02, 4, 60, 300, 1e6])
def test_floats_of_any_scale_keep_their_brightness(white):
    grey = Image.linear_gradient("L")
    values = np.asarray(grey, np.float32) * (white / 255)
    assert_shows(encoded(Image.fromarray(values), "TIFF"), grey, tolerance=3)
    values[-1, -1] = 50 * white  # One highlight must not darken the rest.
    assert_shows(encoded(Image.fromarray(values), "TIFF"), grey, tolerance=3)


def test_a_dark_tiff_that_states_12_bits_stays_dark():
    packed = Image.frombytes("I;16", (4, 4), b"\x32\x03\x20" * 8 + bytes(8))  # Each 12 bits hold 800.
    bits = struct.pack("<HHI", 258, 3, 1)
    source = encoded(packed, "TIFF").replace(bits + b"\x10", bits + b"\x0c")
    assert_shows(source, Image.new("L", (4, 4), 50), tolerance=0)


@pytest.mark.parametrize("pix_fmt", ["rgb48be", "gray16be"])
@pytest.mark.parametrize(
    "chunk",
    [
        b"sRGB\0",
        b"gAMA" + struct.pack(">I", 45455),
        b"iCCPa\0\0" + zlib.compress(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()),
    ],
    ids=lambda chunk: chunk[:4].decode(),
)
def test_a_dark_16_bit_picture_that_states_its_colours_stays_dark(pix_fmt, chunk):
    night = Image.fromarray(np.asarray(quadrants().convert("RGB" if "rgb" in pix_fmt else "L")) // 5)
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 48, pix_fmt
    frame = av.VideoFrame.from_ndarray(np.asarray(night, np.uint16) * 257, format=pix_fmt)
    [plain] = map(bytes, encoder.encode(frame) + encoder.encode())
    stated = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    assert_shows(plain[:33] + stated + plain[33:], night, tolerance=1)


@pytest.mark.parametrize("white", [1023, 4095, 16383, 65535])
@pytest.mark.parametrize(("codec", "pix_fmt"), [("png", "rgb48be"), ("tiff", "rgb48le")])
@pytest.mark.parametrize("compression", ["raw", "deflate"])
def test_deep_colour_is_scaled_by_the_bits_in_use(codec, pix_fmt, compression, white):
    values = (np.asarray(quadrants()) * (white / 255)).round().astype(np.uint16)
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 48, pix_fmt
    encoder.options = {"compression_algo": compression}
    [packet] = encoder.encode(av.VideoFrame.from_ndarray(values, format=pix_fmt)) + encoder.encode()
    assert_shows(bytes(packet), quadrants(), tolerance=0)
    assert_shows(values, quadrants(), tolerance=0)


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
        ("eps", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "PostScript"),
        ("jxl", b"\xff\x0a" + bytes(64), "JPEG XL"),
        ("boxed", b"\0\0\0\x0cJXL \r\n\x87\n" + bytes(64), "JPEG XL"),
        ("psd.jpg", b"8BPS\0\1" + bytes(64), "Photoshop's format"),
        ("exr", b"v/1\1\2" + bytes(64), "OpenEXR"),
        ("hdr", b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n", "Radiance HDR"),
        ("dds", encoded(quadrants(), "DDS"), "a GPU texture"),
        ("a.XBM", encoded(quadrants().convert("1"), "XBM"), "this picture format"),
        ("a.yuv", bytes(range(256)), "this video format"),
        ("raf", b"FUJIFILMCCD-RAW 0201" + bytes(64), "camera RAW"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_kinds_are_named(tmp_path, monkeypatch, name, content, named):
    for module in ("resvg_py", "pillow_jxl", "rawpy"):
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(content)
    assert cause_of(tmp_path / name).startswith((f"{named} is not supported; ", f"{named} needs an extra: "))
    assert list(find_media(tmp_path)) == [tmp_path / name]


@pytest.mark.parametrize("image_format", ["TGA", "PCX", "SGI", "ICO", "QOI", "PPM", "JPEG2000"])
def test_rarer_formats_are_found_and_read(tmp_path, image_format):
    path = tmp_path / f"a.{image_format}"
    path.write_bytes(encoded(quadrants(), image_format, sizes=[(64, 48)]))
    assert list(find_media(tmp_path)) == [path]
    assert_shows(path, quadrants(), tolerance=0)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"])
def test_a_picture_cut_short_is_an_error(image_format):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
    whole = encoded(noise, image_format)
    assert "cut short" in cause_of(whole[: len(whole) // 2])


JPEG_OPTIONS = [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"optimize": True}]


def noisy_jpeg(mode="RGB", **options):
    noise = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
    return encoded(Image.fromarray(noise).convert(mode), "JPEG", **options)


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(
    "trailer", [b"", bytes(3), bytes(range(256)) * 4 + b"SEFT", b"\xff", noisy_jpeg()], ids=len
)
def test_a_whole_jpeg_needs_no_end_marker(mode, options, trailer):
    exif = Image.Exif()
    exif[274] = 6
    whole = noisy_jpeg(mode, exif=exif, comment=b"\xff\xda\xff\xd9", **options)
    for side in (None, 8):
        [expected] = read_media(whole, side_needed=side).frames
        [frame] = read_media(whole[:-2] + trailer, side_needed=side).frames
        assert (frame.size, frame.tobytes()) == (expected.size, expected.tobytes())
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
def test_a_jpeg_cut_anywhere_before_its_last_byte_of_picture_is_an_error(options):
    whole = noisy_jpeg(quality=30, **options)
    for length in range(4, len(whole) - 3):
        assert "cut short" in cause_of(whole[:length])


def test_a_picture_without_pixels_is_an_error():
    assert cause_of(Image.new("RGB", (0, 0))) == "the picture has no pixels; its size is 0x0"
    assert cause_of(Image.new("F", (5, 0))) == "the picture has no pixels; its size is 5x0"


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_large_transparent_picture_is_composited_exactly(mode, monkeypatch):
    monkeypatch.setattr(images, "_LARGE_PIXELS", 10**6)
    noise = np.random.default_rng(0).integers(256, size=(150, 150, 4), dtype=np.uint8)
    small = Image.fromarray(noise).convert(mode)
    expected = read_media(small).frames[0].resize((1500, 1500), Image.Resampling.NEAREST)
    large = small.resize((1500, 1500), Image.Resampling.NEAREST)
    before = large.tobytes()
    file = io.BytesIO(encoded(large, "PNG"))
    assert_shows(file, expected, tolerance=0)
    assert not file.closed
    assert_shows(large, expected, tolerance=0)
    assert (large.mode, large.tobytes()) == (mode, before)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_100_megapixel_transparent_png_is_held_once(tmp_path):
    Image.new("RGBA", (10_000, 10_000), (0, 0, 0, 128)).save(tmp_path / "a.png", compress_level=1)
    script = (
        "import sys; from limner.media.reader import read_media; [frame] = read_media(sys.argv[1]).frames;"
        "assert (frame.size, frame.getpixel((9999, 9999))) == ((10_000, 10_000), (127, 127, 127));"
        "print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    kilobytes = int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.png"]))
    assert kilobytes < 650_000


def test_files_that_are_not_media(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 500)
    assert cause_of(b"") == "the file is empty"
    assert cause_of(tmp_path / "notes.txt") == "not an image or a video"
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
