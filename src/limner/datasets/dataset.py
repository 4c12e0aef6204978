"""Captioned items, whatever file they came from."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from limner.errors import DataError
from limner.media.walk import is_media_name
from limner.text import name_some

log = logging.getLogger(__name__)


class Row(NamedTuple):
    """What a format's reader yields: one caption of one item, or the item alone."""

    id: str
    media: str | None  # a path from the annotation file, a file name, or a name without its extension
    caption: str | None
    split: str | None = None
    place: str = ""  # "line 12", for messages


@dataclass(frozen=True)
class Item:
    id: str
    captions: tuple[str, ...]
    split: str
    media: str | None = None  # as the annotations name it
    path: Path | None = None  # where it was found


@dataclass(frozen=True)
class Dataset:
    source: Path
    format: str
    items: tuple[Item, ...]  # each has at least one caption
    uncaptioned: tuple[str, ...] = ()
    empty_captions: tuple[str, ...] = ()  # the item's id, once for each
    has_splits: bool = True  # False: the annotations name none, so they come from a hash of the id
    # The ids that the annotations put in several splits. Only `allow_leaks` lets there be any.
    in_several_splits: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def splits(self) -> dict[str, int]:
        return dict(Counter(item.split for item in self.items))

    @property
    def captions_only(self) -> bool:
        """True for a table that names no files, as against one whose files are not where it says."""
        return self.format in ("csv", "json", "jsonl", "sentences") and not any(
            item.path or is_media_name(item.media or "") for item in self.items
        )

    def with_media(self, split: str) -> list[Item]:
        """The items of a split, or of "all", whose media was found. The others are named in a warning."""
        items = [item for item in self.items if split in (item.split, "all")]
        missing = [item.media or item.id for item in items if item.path is None]
        if items and len(missing) == len(items):
            raise DataError(
                f"{self.source}: no media was found for {name_some(missing, 3)}; "
                "put the files beside the annotations or in a folder below them"
            )
        self._warn(missing, f"without their media in {split}, left out")
        return [item for item in items if item.path is not None]

    def warn_of_gaps(self) -> None:
        self._warn(list(self.uncaptioned), "without a caption, left out")
        self._warn(list(self.empty_captions), "with an empty caption, which is ignored")

    def _warn(self, names: list[str], problem: str) -> None:
        if names:
            log.warning("%s: %d %s: %s", self.source, len(names), problem, name_some(names))
