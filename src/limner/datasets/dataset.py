"""The `Dataset` that every annotation format is read into."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from limner.errors import DataError
from limner.media.moments import Moment, Span
from limner.media.walk import is_media_name
from limner.text import name_some

log = logging.getLogger(__name__)


class Row(NamedTuple):
    """One caption of one item, as a format's reader yields it.

    Attributes:
        id: The item's id.
        media: A path relative to the annotation file, a file name, or a name without its extension.
        caption: The caption, or None if the row only declares the item.
        split: The item's split, if the row names one.
        place: Where the row is in its file, such as "line 12", for messages.
        remark: What the user must be told about how the row was read, such as `remarks.REJECTED`.
        span: The seconds of a video that the caption describes, if not all.
    """

    id: str
    media: str | None
    caption: str | None
    split: str | None = None
    place: str = ""
    remark: str | None = None
    span: Span | None = None


@dataclass(frozen=True)
class Item:
    """An image or a video with its captions.

    Attributes:
        id: The item's id, which is unique in its dataset.
        captions: The reference captions.
        split: The split that the item belongs to, such as train, val or test.
        media: The media file as the annotations name it.
        path: Where the media file was found, or None if it was not.
        span: The start and the end, in seconds, if the captions describe only a moment of a video.
    """

    id: str
    captions: tuple[str, ...]
    split: str
    media: str | None = None
    path: Path | None = None
    span: Span | None = None

    @property
    def source(self) -> Path | Moment | None:
        """What to give a model: the path, together with any span."""
        return Moment(self.path, self.span) if self.path and self.span else self.path


@dataclass(frozen=True)
class Dataset:
    """The items of an annotation file or a folder.

    Attributes:
        source: The file or folder that was read.
        format: The name of the annotation format.
        items: The items that have at least one caption.
        uncaptioned: The names of the items that have no caption.
        empty_captions: An item's id for each empty caption that it has.
        has_splits: Whether the annotations name splits. If not, splits come from a hash of each id.
        in_several_splits: The ids that are in several splits, with those splits. It is empty unless the
            dataset was read with `allow_leaks`.
        rejected: The items that have no caption left, because the annotations flag each as unusable.
    """

    source: Path
    format: str
    items: tuple[Item, ...]
    uncaptioned: tuple[str, ...] = ()
    empty_captions: tuple[str, ...] = ()
    has_splits: bool = True
    in_several_splits: tuple[tuple[str, tuple[str, ...]], ...] = ()
    rejected: tuple[Item, ...] = ()

    @property
    def splits(self) -> dict[str, int]:
        return dict(Counter(item.split for item in self.items))

    @property
    def captions_only(self) -> bool:
        """Whether this is a table that names no files at all, rather than one whose files are missing."""
        return self.format in ("csv", "json", "jsonl", "parquet", "sentences") and not any(
            item.path or is_media_name(item.media or "") for item in self.items
        )

    def with_media(self, split: str) -> list[Item]:
        """Return the items of a split, or of "all", whose media was found, and warn of the others."""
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
