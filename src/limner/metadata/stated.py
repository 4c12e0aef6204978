"""What one file or sidecar states, and how to read that from an XMP packet."""

from contextlib import suppress
from dataclasses import dataclass, field

from limner.errors import MediaError
from limner.metadata.dates import Dates
from limner.metadata.devices import is_a_persons_comment
from limner.metadata.xmp import Packet

_PEOPLE = ("Iptc4xmpExt:PersonInImage", "mediapro:People")
_NAMES_OF_FACES = ("mwg-rs:Name", "MPReg:PersonDisplayName", "Iptc4xmpExt:PersonName")
_TITLES = ("dc:title", "photoshop:Headline", "acdsee:caption", "Iptc4xmpExt:Event")


@dataclass
class Stated:
    """What one file or sidecar states.

    Attributes:
        modified: When it was last written, in seconds.
        descriptions: Its descriptions, by anyone.
        digests: Those of the texts that Limner wrote into it.
        correction: The description that Limner wrote down for a person, if nobody has changed it since.
        corrected: When the person made that correction, if it says.
        keywords: The keywords, by anyone.
        added: Those of them that Limner added.
        paths: Keywords in a hierarchy, each with "|" between its levels.
        place: A town, a region and a country, as a person wrote them.
        spots: Other names of the place.
        position: Latitude and longitude.
        shutter: The camera's time with its fraction of a second, which tells a burst's pictures apart.
        has_placeholder: Whether a device has filled EXIF's description.
        live_photo: The number that a Live Photo's film shares with its picture.
        is_plain: Whether it is a text file.
        damaged: The name of a sidecar that could not be read.
    """

    modified: float = 0.0
    descriptions: list[str] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    correction: str = ""
    corrected: str = ""
    titles: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    people: list[str] = field(default_factory=list)
    place: list[str] = field(default_factory=lambda: ["", "", ""])
    spots: list[str] = field(default_factory=list)
    position: tuple[float, float] | None = None
    dates: Dates = field(default_factory=Dates)
    shutter: str = ""
    has_placeholder: bool = False
    live_photo: str = ""
    is_plain: bool = False
    damaged: str = ""

    def add_xmp(self, content: bytes) -> bool:
        """Return whether the packet could be read."""
        with suppress(MediaError):
            packet = Packet(content)
            self._add_words(packet)
            self._add_place(packet)
            self.dates.stated += packet.values("exif:DateTimeOriginal") + packet.values(
                "photoshop:DateCreated"
            )
            self.dates.digitised += packet.values("xmp:CreateDate", "exif:DateTimeDigitized")
            return True
        return False

    def add_place(self, town: str, region: str, country: str) -> None:
        self.place = [old or new for old, new in zip(self.place, (town, region, country), strict=True)]

    def add_position(self, latitude: float, longitude: float) -> None:
        """A device with no fix writes zeros."""
        if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude):
            self.position = self.position or (latitude, longitude)

    def _add_words(self, packet: Packet) -> None:
        self.descriptions += packet.descriptions() + packet.values("acdsee:notes")
        self.descriptions += filter(is_a_persons_comment, packet.values("exif:UserComment"))
        self.digests += packet.digests()
        self.correction = packet.correction()
        self.corrected = next(iter(packet.values("limner:TextDate")), "")
        self.titles += packet.values(*_TITLES)
        self.keywords += packet.values("dc:subject")
        self.added += packet.values("limner:AddedKeywords")
        self.paths += packet.values("lr:hierarchicalSubject")
        slashed = packet.values("digiKam:TagsList", "MicrosoftPhoto:LastKeywordXMP")
        self.paths += [each.replace("/", "|") for each in slashed]
        self.people += packet.values(*_PEOPLE) + packet.nested(*_NAMES_OF_FACES)

    def _add_place(self, packet: Packet) -> None:
        towns = packet.values("photoshop:City") + packet.nested("Iptc4xmpExt:City")
        regions = packet.values("photoshop:State") + packet.nested("Iptc4xmpExt:ProvinceState")
        countries = packet.values("photoshop:Country") + packet.nested("Iptc4xmpExt:CountryName")
        self.add_place(*(next(iter(names), "") for names in (towns, regions, countries)))
        self.spots += [*towns[1:], *regions[1:], *countries[1:], *packet.values("Iptc4xmpCore:Location")]
        self.spots += packet.nested("Iptc4xmpExt:Sublocation", "Iptc4xmpExt:LocationName")
        with suppress(IndexError, ValueError):
            self.add_position(
                *(_degrees(packet.values(f"exif:GPS{each}itude")[0]) for each in ("Lat", "Long"))
            )


def _degrees(text: str) -> float:
    """Read XMP's "38,42.5N", or a plain number."""
    numbers = [float(each) for each in text.rstrip("NSEWnsew").split(",")]
    degrees = sum(number / 60**place for place, number in enumerate(numbers))
    return -degrees if text[-1] in "SWsw" else degrees
