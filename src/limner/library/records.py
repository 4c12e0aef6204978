"""What a library answers with."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from limner.config import Kind
from limner.errors import UsageError
from limner.jobs.records import JobSummary


@dataclass(frozen=True)
class Hit:
    """A file in a library, or one moment of a video.

    Attributes:
        path: The file's absolute path.
        kind: Whether it is an "image" or a "video".
        score: Its cosine with the query, and more if its words hold the query's.
        caption: A person's newest words if it has any, or else the model's caption.
        start: Where the moment starts, in seconds. It is None for a whole file.
        end: Where the moment ends.
        caption_from: "correction", "file" for a description in the file or beside it, or "model".
        keywords: What the model takes it to show, from the library's vocabulary if it has one.
        support: The chance that the caption says nothing false. Only a model's caption has one.
        taken: The local time at which it was taken, as in 2024-07-31T18:05:00, or only 2024-07 or 2024.
        picture_text: The text that was read in it.
        is_good: Whether it matches well. Any query has nearest files, however little they have to do with it.
        id: The file's number in the library. It stays when the file is moved.
        place: Where it was taken, as in "Sintra, Lisbon, Portugal".
        title: The title that a person gave the file.
        tags: A person's keywords, and the names of the people in it.
        said: The words that are spoken at this moment.
        companions: The other files that the hit stands for: a RAW file, or a Live Photo's film.
        model_caption: The model's caption, even if a person's stands in its place.
        usable: The chance that the model's caption is true and also says enough.
        version: A number that changes whenever the picture or a person's words for it do.
    """

    path: str
    kind: Kind
    score: float
    caption: str
    start: float | None = None
    end: float | None = None
    caption_from: Literal["correction", "file", "model"] = "model"
    keywords: tuple[str, ...] = ()
    support: float | None = None
    taken: str | None = None
    picture_text: str | None = None
    is_good: bool = True
    id: int = field(default=0, repr=False)
    place: str | None = None
    title: str | None = None
    tags: tuple[str, ...] = ()
    said: str | None = None
    companions: tuple[str, ...] = ()
    model_caption: str = field(default="", repr=False)
    usable: float | None = field(default=None, repr=False)
    version: int = field(default=0, repr=False)

    def to_record(self) -> dict[str, Any]:
        """Return the hit as one line of JSONL output."""
        record: dict[str, Any] = {"path": self.path, "kind": self.kind, "score": round(self.score, 4)}
        record |= {"caption": self.caption, "start": self.start, "end": self.end}
        record |= {
            "caption_from": self.caption_from,
            "keywords": list(self.keywords),
            "support": self.support,
        }
        record |= {"taken": self.taken, "place": self.place, "title": self.title, "said": self.said}
        record |= {"tags": list(self.tags) or None, "companions": list(self.companions) or None}
        record |= {"text": self.picture_text, "is_good": self.is_good}
        return {name: value for name, value in record.items() if value is not None}


class Said(NamedTuple):
    """Words that are spoken in a video, from `start` to `end` in seconds."""

    start: float
    end: float
    text: str


class Count(NamedTuple):
    """The number of files that a filter's `value` gives. `label` is what to call it."""

    value: str
    label: str
    count: int  # type: ignore[assignment]


class Query(NamedTuple):
    """What a search makes of a sentence: the `text` to look for, and the filters that the rest stands for."""

    text: str
    place: str | None = None
    since: str | None = None
    until: str | None = None


@dataclass(frozen=True)
class Revision:
    """One line of the history of a person's words.

    Attributes:
        caption: The words. An empty text took the correction back.
        made: When, in local time, if that is known.
        source: "correction", "undo", or "file" for a description in the file or beside it.
    """

    caption: str
    made: str | None
    source: Literal["correction", "undo", "file"]


@dataclass(frozen=True)
class Unattached:
    """A correction whose picture or shot is gone, or has changed too much to be sure of.

    Attributes:
        id: The number by which to reattach or discard it.
        caption: The words.
        path: Where its file last was, if that is known.
        start: Where its shot started, in seconds. It is None for a whole file.
        end: Where its shot ended.
        made: When it was written, in local time, if that is known.
        suggestion: The file that looks most like its own, if one does at all.
    """

    id: int
    caption: str
    path: str | None
    start: float | None
    end: float | None
    made: str | None
    suggestion: Hit | None


class XmpOutcome(NamedTuple):
    """What became of one file's XMP. Unless it was written, `reason` says why in a sentence."""

    path: str
    status: Literal["written", "current", "held", "blocked", "shots", "failed"]
    reason: str = ""


@dataclass(frozen=True)
class XmpSummary(JobSummary):
    """A job's summary, and each file's outcome.

    Attributes:
        outcomes: One for each file, in the order of their paths.
    """

    outcomes: tuple[XmpOutcome, ...] = ()

    def __str__(self) -> str:
        statuses = [each.status for each in self.outcomes]
        text = f"{self.done:,} done, {self.skipped:,} skipped, {len(self.failed):,} failed"
        if held := statuses.count("held"):
            text += f"; {held:,} held back as doubtful or thin"
        if blocked := statuses.count("blocked"):
            text += f"; {blocked:,} not written over a person's description"
        return text


class StaleVersionError(UsageError):
    """A person's words have changed since the version that a write was based on.

    Args:
        current: The file or the shot as it is now.
    """

    def __init__(self, current: Hit) -> None:
        super().__init__(
            f'the caption has changed meanwhile, to "{current.caption}"; look at it, and save again'
        )
        self.current = current
