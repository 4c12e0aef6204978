"""Finds a description that a file has already, which photo managers would hide behind a new XMP sidecar."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image, IptcImagePlugin
from PIL.ImageFile import ImageFile

from limner.errors import MediaError
from limner.jobs import xmp
from limner.media.reader import open_media, open_regular_file

_IPTC_CAPTION = (2, 120)
# These are FFmpeg's names. "[169]des" is how it spells QuickTime's "©des".
_VIDEO_TAGS = ("description", "dscp", "[169]des", "com.apple.quicktime.description")
# Cameras and phones fill the field with such texts themselves.
_BY_A_DEVICE = re.compile(
    r"\w* ?digital (?:still )?camera|\w+ DSC|dcim[\\/].*|default|screenshot|exif_jpeg_\w+|[\s\0]*",
    re.IGNORECASE | re.DOTALL,
)


def is_described(media: Path) -> bool:
    """Whether the file, or a sidecar that some program pairs with it, holds a description."""
    texts = (text for source in (_in_sidecars, _in_file) for text in source(media))
    return any(not _BY_A_DEVICE.fullmatch(text.strip("\0 \n")) for text in texts)


def _in_sidecars(media: Path) -> Iterator[str]:
    names = [base + suffix for base in (media.name, media.stem) for suffix in (".xmp", ".XMP")]
    for path in map(media.with_name, names):
        with suppress(MediaError), open_regular_file(path) as file:
            yield from xmp.descriptions(file.read())
    for suffix in (".json", ".supplemental-metadata.json"):  # Google Takeout writes these.
        with (
            suppress(MediaError, ValueError, RecursionError, AttributeError),
            open_regular_file(media.with_name(media.name + suffix)) as file,
        ):
            yield str(json.load(file).get("description") or "")


def _in_file(media: Path) -> list[str]:
    texts: list[str] = []
    # A file that cannot be read is reported when it is captioned.
    with suppress(MediaError), open_media(media) as (content, _):
        if isinstance(content, ImageFile):
            texts.extend(_in_picture(content))
        elif not isinstance(content, Image.Image):
            from limner.media.videos import read_tags

            tags = {name.lower(): text for name, text in read_tags(content).items()}
            texts += [tags.get(name, "") for name in _VIDEO_TAGS]
            texts += xmp.descriptions(tags.get("xmp", "").encode(errors="replace"))
    return texts


def _in_picture(picture: ImageFile) -> Iterator[str]:
    exif = picture.getexif()  # This also reads the texts that follow a PNG's pixels.
    yield _as_text(exif.get(ExifTags.Base.ImageDescription))
    for tag in (ExifTags.Base.XPTitle, ExifTags.Base.XPComment):  # Windows writes these.
        yield bytes(exif.get(tag) or b"").decode("utf-16-le", errors="replace")
    yield _as_text(picture.info.get("Description"))
    if packet := picture.info.get("xmp"):
        with suppress(MediaError):
            yield from xmp.descriptions((packet.encode() if isinstance(packet, str) else packet).strip(b"\0"))
    yield _as_text((IptcImagePlugin.getiptcinfo(picture) or {}).get(_IPTC_CAPTION))


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")
