"""Finds what a file and its sidecars say of it: descriptions, tags, people, the date and the place."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from limner.errors import DataError, MediaError
from limner.media.reader import open_regular_file
from limner.metadata import xmp
from limner.metadata.dates import local_time
from limner.metadata.devices import is_by_a_device, is_label_file
from limner.metadata.embedded import read_embedded
from limner.metadata.places import OTHER_NAMES, Place, can_name_places, place_at
from limner.metadata.stated import Stated
from limner.metadata.takeout import Takeout
from limner.text import as_valid_text


@dataclass(frozen=True)
class Facts:
    """What is known of a file. Its `sources` are its sidecars, and last the file itself."""

    name: str
    sources: list[Stated]

    def descriptions_in(self, source: Stated) -> list[str]:
        """Return a source's descriptions but Limner's, which photo managers copy from field to field."""
        ours = {digest for each in self.sources for digest in each.digests}
        texts = _distinct(source.descriptions)
        return [text for text in texts if xmp.digest(text) not in ours and not is_by_a_device(text)]

    @property
    def by_people(self) -> list[str]:
        """The descriptions that Limner did not write."""
        return _distinct(text for each in self.sources for text in self.descriptions_in(each))

    @property
    def corrections(self) -> list[str]:
        """Those that it wrote down for a person."""
        return _distinct(each.correction for each in self.sources)

    @property
    def titles(self) -> list[str]:
        """Programs fill an empty title with the file's name."""
        titles = _distinct(text for each in self.sources for text in each.titles)
        names = (self.name, Path(self.name).stem)
        return [text for text in titles if text not in names and not is_by_a_device(text)]

    @property
    def keywords(self) -> list[str]:
        """The keywords, by anyone."""
        return _distinct(text for each in self.sources for text in each.keywords)

    @property
    def paths(self) -> list[str]:
        return _distinct(text for each in self.sources for text in each.paths)

    @property
    def tags(self) -> list[str]:
        """The people, and the keywords that Limner did not add."""
        added = {text for each in self.sources for text in each.added}
        keywords = [level for each in (*self.keywords, *self.paths) for level in each.split("|")]
        people = [name for each in self.sources for name in each.people]
        return _distinct(people + [each for each in keywords if each not in added])

    @property
    def position(self) -> tuple[float, float] | None:
        return next((each.position for each in self.sources if each.position), None)

    @property
    def taken(self) -> str | None:
        return local_time([each.dates for each in self.sources], self.name, self.position)

    @property
    def place(self) -> Place:
        """The names that a person wrote come first, and those at the position fill their gaps."""
        found = place_at(*self.position) if self.position and can_name_places() else Place()
        named = [*(each.place for each in self.sources), [found.town, found.region, found.country]]
        levels = [_distinct(names) for names in zip(*named, strict=True)]
        spots = [name for each in self.sources for name in each.spots]
        town, region, country = (next(iter(names), "") for names in levels)
        others = [*spots, *(name for names in levels for name in names[1:]), *found.others]
        return Place(town, region, country, tuple(_distinct([*others, *OTHER_NAMES.get(country, ())])))


def read_facts(media: Path, takeout: Takeout, text_sidecar: Path | None = None) -> Facts:
    """Read the file and every sidecar that some program pairs with it. A decoder's crash is a MediaError."""
    names = [base + suffix for base in (media.name, media.stem) for suffix in (".xmp", ".XMP")]
    sidecars = [*map(_read_xmp, map(media.with_name, names)), takeout.read(media), _read_text(text_sidecar)]
    return Facts(media.name, [*filter(None, sidecars), read_embedded(media)])


def _read_xmp(path: Path) -> Stated | None:
    with suppress(MediaError), open_regular_file(path) as file:
        stated = Stated(os.fstat(file.fileno()).st_mtime)
        stated.damaged = "" if stated.add_xmp(file.read()) else path.name
        return stated
    return None


def _read_text(path: Path | None) -> Stated | None:
    if not path:
        return None
    from limner.datasets.files import read_text  # The readers of datasets are slow to import.

    try:
        text = read_text(path)
        return None if is_label_file(text) else Stated(path.stat().st_mtime, [text], is_plain=True)
    except (DataError, OSError):
        return Stated(damaged=path.name)


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (as_valid_text(text).strip() for text in texts))))
