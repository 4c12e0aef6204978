"""Finds what a file and its sidecars say of it already: descriptions, keywords and the date."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from PIL import ExifTags, Image, IptcImagePlugin
from PIL.ImageFile import ImageFile

from limner.errors import DataError, MediaError
from limner.media.guards import pillow_errors
from limner.media.isolation import Result, run_isolated
from limner.media.reader import open_header, open_regular_file
from limner.metadata import xmp
from limner.metadata.encodings import as_text, iptc_texts
from limner.text import as_valid_text

_IPTC_KEYWORDS, _IPTC_CAPTION = (2, 25), (2, 120)
_EXIF_DESCRIPTION = ExifTags.Base.ImageDescription
_WINDOWS_TEXTS = (ExifTags.Base.XPTitle, ExifTags.Base.XPComment)
# These are FFmpeg's names. "[169]des" is how it spells QuickTime's "©des".
_VIDEO_TAGS = ("description", "dscp", "[169]des", "com.apple.quicktime.description")
_VIDEO_DATES = ("com.apple.quicktime.creationdate", "creation_time")
_XMP_DATES = ("exif:DateTimeOriginal", "photoshop:DateCreated", "xmp:CreateDate")
# Cameras and editors write these themselves, to the letter, and other programs copy them to any field.
_BY_A_DEVICE = re.compile(
    r"(?:OLYMPUS|(?:KONICA )?MINOLTA|KONICA|SAMSUNG|SANYO|KODAK|PENTAX|RICOH|TOSHIBA) "
    r"(?:DIGITAL (?:STILL )?CAMERA|Digital (?:Still )?Camera)|SONY DSC|SAMSUNG (?:CSC|CAMERA PICTURES)"
    r"|DCIM[\\/]\d{3}\w{5}(?:[\\/]\w+\.?\w*)?|Exif_JPEG_\w+|binary comment|Created with (?:The )?GIMP"
)
# A person could have typed these, so they count as a device's only in the one field where devices put them.
_BY_A_DEVICE_IN_EXIF = {"default", "Screenshot", "DIGITAL CAMERA", "Digital Camera", "Digital StillCamera"}


@dataclass
class Facts:
    """What is known of a file. In each list, a sidecar's comes before the file's own.

    Attributes:
        by_people: The descriptions that Limner did not write.
        corrections: Those that it wrote down for a person.
        keywords: The keywords, by anyone.
        dates: When it was taken, as the metadata spells it.
    """

    by_people: list[str] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)

    @property
    def taken(self) -> str | None:
        """The first date that is one, as the camera's clock showed it."""
        for text in self.dates:
            with suppress(ValueError):
                date = datetime.fromisoformat(re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text.strip("\0 ")))
                return date.replace(tzinfo=None).isoformat(timespec="seconds")
        return None

    def add_xmp(self, packet: bytes) -> None:
        with suppress(MediaError):
            self.by_people += xmp.descriptions(packet, but_ours=True)
            self.corrections += xmp.corrections(packet)
            self.keywords += xmp.values(packet, "dc:subject")
            self.dates += xmp.values(packet, *_XMP_DATES)


def read_facts(media: Path, with_text_sidecars: bool = False) -> Facts:
    """Read the file and every sidecar that some program pairs with it. A decoder's crash is a MediaError."""
    facts = Facts()
    _add_sidecars(facts, media)
    if with_text_sidecars:
        facts.by_people += _text_sidecar(media)
    [(in_file, _)] = run_isolated(_serve_facts, str(media))
    for name, found in in_file.items():
        getattr(facts, name).extend(found)
    texts = (as_valid_text(text).strip() for text in facts.by_people)
    facts.by_people = list(dict.fromkeys(text for text in texts if text and not is_by_a_device(text)))
    return facts


def is_by_a_device(text: str) -> bool:
    return _BY_A_DEVICE.fullmatch(text) is not None


def _add_sidecars(facts: Facts, media: Path) -> None:
    names = [base + suffix for base in (media.name, media.stem) for suffix in (".xmp", ".XMP")]
    for path in map(media.with_name, names):
        with suppress(MediaError), open_regular_file(path) as file:
            facts.add_xmp(file.read())
    for suffix in (".json", ".supplemental-metadata.json"):  # Google Takeout writes these.
        with (
            suppress(
                MediaError, ValueError, RecursionError, AttributeError, LookupError, TypeError, OverflowError
            ),
            open_regular_file(media.with_name(media.name + suffix)) as file,
        ):
            stored = json.load(file)
            facts.by_people.append(str(stored.get("description") or ""))
            facts.dates.append(
                datetime.fromtimestamp(int(stored["photoTakenTime"]["timestamp"]), UTC).isoformat()
            )


def _text_sidecar(media: Path) -> list[str]:
    from limner.datasets.files import read_text  # The readers of datasets are slow to import.
    from limner.datasets.sidecars import possible_sidecars

    for path in filter(os.path.isfile, possible_sidecars(media)):
        with suppress(DataError):
            return [read_text(path)]
    return []


def _serve_facts(path: str) -> Iterator[Result]:
    facts = Facts()
    # A file that cannot be read is reported when it is captioned.
    with suppress(MediaError), open_header(Path(path)) as content:
        if isinstance(content, ImageFile):
            _add_picture(facts, content)
        elif not isinstance(content, Image.Image):
            from limner.media.videos import read_tags

            tags = {name.lower(): text for name, text in read_tags(content).items()}
            facts.by_people += [as_text(tags.get(name)) for name in _VIDEO_TAGS]
            facts.dates += [as_text(tags.get(name)) for name in _VIDEO_DATES]
            facts.add_xmp(tags.get("xmp", b""))
    yield asdict(facts), None


def _add_picture(facts: Facts, picture: ImageFile) -> None:
    """Each block is read by itself, so that damage to one does not hide a person's words in another."""
    exif, details, iptc = {}, {}, {}
    with suppress(MediaError), pillow_errors():
        block = picture.getexif()  # This also reads the texts that follow a PNG's pixels.
        exif = {tag: block.get(tag) for tag in (_EXIF_DESCRIPTION, *_WINDOWS_TEXTS)}
        details = block.get_ifd(ExifTags.IFD.Exif)
    with suppress(MediaError), pillow_errors():
        iptc = IptcImagePlugin.getiptcinfo(picture) or {}

    if (text := as_text(exif.get(_EXIF_DESCRIPTION))) not in _BY_A_DEVICE_IN_EXIF:
        facts.by_people.append(text)
    for value in map(exif.get, _WINDOWS_TEXTS):
        facts.by_people.append(value.decode("utf-16-le", "replace") if isinstance(value, bytes) else "")
    facts.by_people.append(as_text(picture.info.get("Description")))
    facts.dates.append(as_text(details.get(ExifTags.Base.DateTimeOriginal)))
    if isinstance(packet := picture.info.get("xmp"), str | bytes):
        facts.add_xmp((packet.encode() if isinstance(packet, str) else packet).strip(b"\0"))
    facts.by_people += iptc_texts(iptc, _IPTC_CAPTION, facts.by_people)
    facts.keywords += iptc_texts(iptc, _IPTC_KEYWORDS, facts.keywords)
