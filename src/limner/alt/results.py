"""What a run found."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from limner.errors import MediaError
from limner.text import name_some


@dataclass(frozen=True)
class MissingAlt:
    """An image that lacked alt text, or had only a placeholder.

    Attributes:
        document: The file that it is in.
        line: The image's line in it.
        source: The image's address, as the document has it.
        caption: The text for it, if one was made. It is "" for decoration.
        support: The chance that the caption says nothing false, if it describes the picture.
        left: Why it is left for a person, or None if it is filled in.
        picture: The file, or the bytes of a data: address, if it was found.
        title: The page's title.
        heading: The heading above the image.
        before: The words before it.
        after: The words after it.
    """

    document: Path
    line: int
    source: str
    caption: str | None = None
    support: float | None = None
    left: str | None = None
    picture: Path | bytes | None = field(default=None, repr=False, compare=False)
    title: str = field(default="", repr=False, compare=False)
    heading: str = field(default="", repr=False, compare=False)
    before: str = field(default="", repr=False, compare=False)
    after: str = field(default="", repr=False, compare=False)

    @property
    def message(self) -> str:
        """The source, why it is left, and its text, in one line."""
        return ": ".join(filter(None, [self.source[:100], self.left, self.caption]))

    def __str__(self) -> str:
        return f"{self.document}, line {self.line}: {self.message}"

    def to_record(self) -> dict[str, Any]:
        """Return the image as JSON data."""
        made = {} if self.caption is None else {"caption": self.caption, "support": self.support}
        source = self.source[:100] if self.source.startswith("data:") else self.source
        return {
            "document": str(self.document),
            "line": self.line,
            "source": source,
            **made,
            "left": self.left,
        }


@dataclass
class AltReport:
    """What `find_missing_alt` or `fill_alt` found.

    Attributes:
        images: Each image that lacked alt text.
        diff: The changes, as a unified diff.
        failed: An error for each document or picture that could not be read or written.
        unread: The documents that may hold images but are of a kind that Limner does not read, and the links
            that lead out of the folder.
    """

    images: list[MissingAlt] = field(default_factory=list)
    diff: str = ""
    failed: list[MediaError] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)

    def to_record(self) -> dict[str, Any]:
        """Return all but the diff as JSON data."""
        return {
            "images": [each.to_record() for each in self.images],
            "unread": list(map(str, self.unread)),
            "failed": [each.to_record() for each in self.failed],
        }

    def about_unread(self) -> list[str]:
        """Return a line for each kind that was not read."""
        kinds = {each: "" if os.path.islink(each) else each.suffix.lower() for each in self.unread}  # noqa: PTH114
        lines = []
        for kind, count in Counter(kinds.values()).items():
            names = name_some([str(each) for each in self.unread if kinds[each] == kind], 3)
            what = f"{kind} file{'s' * (count > 1)}" if kind else f"link{'s' * (count > 1)} out of the folder"
            remedy = f"--exclude '*{kind}'" if kind else "the place that it leads to, or --exclude"
            lines.append(f"{count} {what} not read, which may hold images: {names}; pass {remedy}")
        return lines
