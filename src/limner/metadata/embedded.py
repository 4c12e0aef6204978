"""Reads what a picture or a video itself states, in EXIF, IPTC, XMP or its container."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image, IptcImagePlugin, TiffImagePlugin
from PIL.ImageFile import ImageFile

from limner.errors import MediaError
from limner.media import formats
from limner.media.guards import pillow_errors
from limner.media.isolation import Result, run_isolated
from limner.media.reader import open_header, open_regular_file
from limner.metadata.dates import Dates
from limner.metadata.devices import is_a_persons_comment, is_placeholder
from limner.metadata.encodings import as_text, comment_text, iptc_texts
from limner.metadata.stated import Stated

Tags = Mapping[int, Any]
_TAG = ExifTags.Base
_IPTC_CAPTION, _IPTC_KEYWORDS, _IPTC_SPOT = (2, 120), (2, 25), (2, 92)
_IPTC_CREATED, _IPTC_DIGITISED = ((2, 55), (2, 60)), ((2, 62), (2, 63))  # each a date and a time
_IPTC_TITLES, _IPTC_PLACE = ((2, 5), (2, 105)), ((2, 90), (2, 95), (2, 101))
# These are FFmpeg's names. "[169]des" is how it spells QuickTime's "©des".
_APPLE = "com.apple.quicktime."
_VIDEO_DESCRIPTIONS = ("description", "dscp", "[169]des", f"{_APPLE}description")
_VIDEO_TITLES = ("title", "titl", f"{_APPLE}title", f"{_APPLE}displayname")
_VIDEO_KEYWORDS = ("keywords", f"{_APPLE}keywords")
_VIDEO_POSITIONS = (f"{_APPLE}location.iso6709", "location", "[169]xyz")
_RAW_HEADER = 2**21  # The bytes in which a RAW file that is no TIFF has its metadata.


def read_embedded(media: Path) -> Stated:
    """Read a file in a helper process. A decoder's crash is a MediaError."""
    [(found, _)] = run_isolated(_serve, str(media))
    position = found["position"] and tuple(found["position"])
    return Stated(**found | {"dates": Dates(**found["dates"]), "position": position})


def _serve(path: str) -> Iterator[Result]:
    stated = Stated()
    # A file that cannot be read is reported when it is captioned.
    with suppress(MediaError, OSError):
        stated.modified = Path(path).stat().st_mtime
        with open_regular_file(Path(path)) as file:
            is_done = _add_undecoded(stated, file, Path(path).suffix.lower())
        if not is_done:
            with open_header(Path(path)) as content:
                if isinstance(content, ImageFile):
                    _add_picture(stated, content)
                elif not isinstance(content, Image.Image):
                    _add_video(stated, content)
    yield asdict(stated), None


def _add_picture(stated: Stated, picture: ImageFile) -> None:
    """Each block is read by itself, so that damage to one does not hide a person's words in another."""
    with suppress(MediaError), pillow_errors():
        _add_exif(stated, picture.getexif())  # This also reads the texts that follow a PNG's pixels.
    info = {str(name).lower(): value for name, value in picture.info.items()}  # ImageMagick's are lower case.
    stated.descriptions += [as_text(info.get(name)) for name in ("description", "caption")]
    stated.titles.append(as_text(info.get("title")))
    # Programs also sign their work in a comment. So it is searched, but does not stand for a description.
    stated.titles += filter(is_a_persons_comment, [as_text(info.get("comment"))])
    stated.dates.digitised.append(as_text(info.get("creation time")))
    for packet in filter(None, [_raw_profile(info, "xmp"), info.get("xmp")]):
        _add_packet(stated, packet)
    with suppress(MediaError), pillow_errors():
        _add_iptc(stated, IptcImagePlugin.getiptcinfo(picture) or _split_iptc(_raw_profile(info, "iptc")))


def _raw_profile(info: Mapping[str, Any], name: str) -> bytes:
    """ImageMagick, GIMP and ExifTool put a block into a PNG as a text: its name, its length, and then hex."""
    with suppress(IndexError, ValueError):
        return bytes.fromhex(as_text(info.get(f"raw profile type {name}")).split("\n", 3)[3])
    return b""


def _add_undecoded(stated: Stated, file: BinaryIO, suffix: str) -> bool:
    """Read a RAW file or a JPEG XL, which Pillow does not open. Return whether it was one."""
    head = file.read(4096)
    is_raw = re.match(formats.CAMERA_RAW.signature or b"", head, re.DOTALL)
    is_tiff = head.startswith((b"II*\0", b"MM\0*", b"IIRO", b"IIRS", b"MMOR", b"IIU\0"))
    if not (is_raw or (is_tiff and suffix in formats.RAW_SUFFIXES) or head[4:8] == b"JXL "):
        return False
    file.seek(0)
    with suppress(MediaError), pillow_errors():
        if head.startswith((b"II*\0", b"MM\0*")):
            _add_tiff(stated, file)
        elif is_tiff:  # Olympus and Panasonic change only the signature.
            signature = b"II*\0" if head.startswith(b"II") else b"MM\0*"
            _add_tiff(stated, io.BytesIO(signature + file.read(_RAW_HEADER)[4:]))
        else:
            _add_boxes(stated, file.read(_RAW_HEADER))
    return True


def _add_tiff(stated: Stated, file: BinaryIO) -> None:
    exif = Image.Exif()
    exif.load_from_fp(file)
    _add_exif(stated, exif)
    _add_packet(stated, exif.get(_TAG.XMLPacket))
    file.seek(0)
    directory = TiffImagePlugin.ImageFileDirectory_v2(file.read(8))
    file.seek(directory.next)
    directory.load(file)
    # As Pillow does for a TIFF, this takes the bytes of the tag, whose declared type is often wrong.
    _add_iptc(stated, _split_iptc(directory._tagdata.get(_TAG.IPTCNAA, b"")))


def _split_iptc(block: bytes) -> dict[tuple[int, int], Any]:
    fields: dict[tuple[int, int], list[bytes]] = {}
    if block.startswith(b"8BIM\4\4\0\0"):  # It is wrapped as a resource of Photoshop's.
        block = block[12:]
    while len(block) >= 5 and block[0] == 0x1C:
        end = 5 + int.from_bytes(block[3:5])
        fields.setdefault((block[1], block[2]), []).append(block[5:end])
        block = block[end:]
    return {tag: values if len(values) > 1 else values[0] for tag, values in fields.items()}


def _add_boxes(stated: Stated, header: bytes) -> None:
    """Canon's CR3 has a small TIFF for each directory. Fujifilm's RAF and the others hold a whole block."""

    def block(name: bytes) -> Image.Exif:
        exif = Image.Exif()
        if match := re.search(name + rb"(?=II\*\0|MM\0\*)", header, re.DOTALL):
            exif.load(header[match.end() :])
        return exif

    if main := block(b"CMT1"):
        _add_directories(stated, main, block(b"CMT2"), block(b"CMT4"))
    else:
        _add_exif(stated, block(rb"(?:Exif\0{2,4}|\0TTW.{4})"))
    if packet := re.search(rb"<x:xmpmeta.*?</x:xmpmeta>", header, re.DOTALL):
        stated.add_xmp(packet[0])


def _add_exif(stated: Stated, exif: Image.Exif) -> None:
    directories: list[Tags] = [{}, {}]
    for place, pointer in enumerate((ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)):
        with suppress(MediaError), pillow_errors():
            directories[place] = exif.get_ifd(pointer)
    _add_directories(stated, exif, *directories)


def _add_directories(stated: Stated, main: Tags, details: Tags, gps: Tags) -> None:
    def windows_text(tag: int) -> str:
        value = main.get(tag)
        return value.decode("utf-16-le", "replace").strip("\0 ") if isinstance(value, bytes) else ""

    description = as_text(main.get(_TAG.ImageDescription))
    stated.has_placeholder = is_placeholder(description) or (
        not description and bool(str(main.get(_TAG.ImageDescription) or "").strip("\0"))  # only spaces
    )
    stated.descriptions += [description] * (not stated.has_placeholder)
    stated.descriptions += map(windows_text, (_TAG.XPTitle, _TAG.XPComment))
    stated.descriptions += filter(is_a_persons_comment, [comment_text(details.get(_TAG.UserComment))])
    stated.titles.append(windows_text(_TAG.XPSubject))
    stated.keywords += filter(None, map(str.strip, windows_text(_TAG.XPKeywords).split(";")))
    stated.dates.camera += [as_text(each.get(_TAG.DateTimeOriginal)) for each in (details, main)]
    stated.dates.digitised.append(as_text(details.get(_TAG.DateTimeDigitized)))
    stated.shutter = as_text(details.get(_TAG.DateTimeOriginal)) + as_text(
        details.get(_TAG.SubsecTimeOriginal)
    )
    stated.dates.offset = as_text(details.get(_TAG.OffsetTimeOriginal))
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        stated.add_position(*(_degrees(gps[tag], gps.get(tag - 1)) for tag in (2, 4)))


def _degrees(parts: tuple[float, ...], side: object) -> float:
    degrees = sum(float(part) / 60**place for place, part in enumerate(parts))
    return -degrees if as_text(side) in ("S", "W") else degrees


def _add_packet(stated: Stated, packet: object) -> None:
    packet = packet[0] if isinstance(packet, tuple) and len(packet) == 1 else packet
    if isinstance(packet, str | bytes):
        stated.add_xmp((packet.encode() if isinstance(packet, str) else packet).strip(b"\0"))


def _add_iptc(stated: Stated, iptc: Mapping[tuple[int, int], Any]) -> None:
    def first(tag: tuple[int, int]) -> str:
        return next(iter(iptc_texts(iptc, tag, [])), "")

    stated.descriptions += iptc_texts(iptc, _IPTC_CAPTION, stated.descriptions)
    stated.keywords += iptc_texts(iptc, _IPTC_KEYWORDS, stated.keywords)
    for tag in _IPTC_TITLES:
        stated.titles += iptc_texts(iptc, tag, stated.titles)
    stated.add_place(*map(first, _IPTC_PLACE))
    stated.spots.append(first(_IPTC_SPOT))
    for dates, (day, time) in [
        (stated.dates.stated, _IPTC_CREATED),
        (stated.dates.digitised, _IPTC_DIGITISED),
    ]:
        dates.append(f"{first(day)} {first(time)[:6]}")


def _add_video(stated: Stated, file: BinaryIO) -> None:
    from limner.media.videos import read_tags

    found = {name.lower(): text for name, text in read_tags(file).items()}

    def texts(*names: str) -> list[str]:
        return [text for name in names if (text := as_text(found.get(name)))]

    stated.descriptions += texts(*_VIDEO_DESCRIPTIONS)
    stated.titles += texts(*_VIDEO_TITLES) + list(filter(is_a_persons_comment, texts("comment")))
    stated.keywords += [each.strip() for text in texts(*_VIDEO_KEYWORDS) for each in re.split("[,;]", text)]
    # "date" is a person's year as often as a camera's time. An AVI's "creation_time" has no zone.
    dates = texts(f"{_APPLE}creationdate", "date")
    stated.dates.camera += [each for each in dates if "T" in each and not each.endswith("Z")]
    stated.dates.stated += [each for each in dates if "T" not in each]
    stated.dates.instants += [each for each in dates if each.endswith("Z")] + texts("creation_time")
    stated.dates.offset = "".join(texts("com.samsung.android.utc_offset"))
    stated.live_photo = "".join(texts(f"{_APPLE}content.identifier"))
    for text in texts(*_VIDEO_POSITIONS):
        if match := re.match(r"([+-]\d+(?:\.\d+)?)([+-]\d+(?:\.\d+)?)", text):
            stated.add_position(float(match[1]), float(match[2]))
    stated.add_xmp(found.get("xmp", b""))
