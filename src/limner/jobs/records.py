"""The records that pass through a job: how the model makes them, and how they are edited and counted."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import groupby, repeat
from pathlib import Path
from time import monotonic
from typing import Any, Literal

from limner.batches import Batches
from limner.captioner import Captioner
from limner.captions import Caption, join_equal_neighbours
from limner.errors import MediaError
from limner.jobs.replaced import ReplacedWords
from limner.media.formats import VIDEO_SUFFIXES
from limner.media.shots import SegmentLengths
from limner.options import CaptionOptions

log = logging.getLogger(__name__)

# A record is one line of `--format jsonl`. It has "path", and one of "caption", "error" and "skipped".
Record = dict[str, Any]

_SECONDS_BETWEEN_PROGRESS_LINES = 30
_LEAST_SUPPORT, _LEAST_USABLE, _FEWEST_WORDS = 0.7, 0.5, 3
_IMAGE_HAS_NO_TIMES = "an image has no times for subtitles; choose another --format"


class Destination(ABC):
    """Receives a job's records. The job opens it, adds each file's records, and then finishes it."""

    replaced: ReplacedWords | None = None  # from a destination that can overwrite

    def open(self) -> AbstractContextManager[None]:
        """Prepare to write, and hold any lock until the `with` block ends."""
        return nullcontext()

    def needs(self, path: str) -> bool:
        """Tell whether a file still needs a caption. Raise MediaError if its caption cannot be stored."""
        return True

    @abstractmethod
    def add(self, records: list[Record]) -> None:
        """Store the records of one file."""

    @abstractmethod
    def finish(self) -> None:
        """Complete the output. A job that is interrupted does not call this."""


@dataclass(frozen=True)
class CaptionTask:
    """Says how to caption each file. A local job and a cluster's workers run the same task."""

    options: CaptionOptions
    segments: SegmentLengths | None
    batch_size: int
    isolated: bool = True  # Files are decoded in helper processes.
    for_library: bool = False  # Records then have vectors, and every shot of a video has its own.
    for_xmp: bool = False  # Records then say how likely their captions are to be usable.

    def batches(self, paths: Sequence[str]) -> list[Sequence[str]]:
        """Divide files as `run` does, because a confidence's last digits depend on the rest of its batch."""
        size = 1 if self.segments and not self.for_library else self.batch_size
        return [paths[start : start + size] for start in range(0, len(paths), size)]

    def run(self, captioner: Captioner, paths: Sequence[str]) -> Iterator[Iterable[Record]]:
        """Yield each file's records, in order. A video's segments are captioned as they are iterated."""
        batches = Batches(captioner.models, self.options, self.isolated)
        if self.for_library:
            return self._for_library(batches, paths)
        if self.segments:
            return (self._segments(batches, path) for path in paths)
        return ([self._as_record(result)] for result in batches.caption_all(paths, self.batch_size))

    def _for_library(self, batches: Batches, paths: Sequence[str]) -> Iterator[Iterable[Record]]:
        """Images go in batches, and videos shot by shot. A name only hints at which a file is."""
        for is_video, group in groupby(paths, lambda path: Path(path).suffix.lower() in VIDEO_SUFFIXES):
            run = list(group)
            results = repeat(None) if is_video else batches.caption_all(run, self.batch_size)
            for path, result in zip(run, results, strict=False):
                is_done = result and (isinstance(result, MediaError) or result.kind == "image")
                yield [self._as_record(result)] if result and is_done else self._shots(batches, path)

    def _shots(self, batches: Batches, path: str) -> Iterator[Record]:
        """After several shots comes a record without times, which has the caption of the whole video."""
        count, record = 0, {}
        for record in self._segments(batches, path):
            count += 1
            yield record
        if count > 1 and "error" not in record:
            yield self._as_record(batches.caption([batches.read(path)])[0])

    def _segments(self, batches: Batches, path: str) -> Iterator[Record]:
        last_report = monotonic()
        parts = batches.caption_parts(path, self.segments or SegmentLengths())
        try:
            for segment in parts if self.for_library else join_equal_neighbours(parts):
                yield self._as_record(segment)
                if segment.end and monotonic() - last_report >= _SECONDS_BETWEEN_PROGRESS_LINES:
                    log.info("%s: captioned up to %s", path, timestamp(segment.end))
                    last_report = monotonic()
        except MediaError as error:
            yield error.to_record()

    def _as_record(self, result: Caption | MediaError) -> Record:
        record = result.to_record()
        if isinstance(result, Caption):
            record |= {"vector": result.vector} if self.for_library else {}
            record |= {"usable": result.usable} if self.for_library or self.for_xmp else {}
        return record


@dataclass(frozen=True)
class JobSummary:
    """What became of a job's files.

    Attributes:
        done: The number of files whose captions this run wrote.
        skipped: The number of files that had a caption already, or got only a doubtful one.
        failed: The error of each file that could not be captioned or written.
        doubtful: The records below the minimum confidence or support, with their unwritten captions.
        replaced: The number of files in which `overwrite` replaced words that may be a person's.
        replaced_words: The file in which those words were saved first, if there were any.
    """

    done: int
    skipped: int
    failed: tuple[MediaError, ...]
    doubtful: tuple[Record, ...]
    replaced: int = 0
    replaced_words: Path | None = None

    def __str__(self) -> str:
        text = f"{self.done:,} done, {self.skipped:,} skipped, {len(self.failed):,} failed"
        if self.doubtful:
            text += f"; {len(self.doubtful):,} left unwritten for low confidence or support"
        if self.replaced:
            text += f"; a person's words were replaced in {self.replaced:,}, and are saved in "
            text += str(self.replaced_words)
        return text


@dataclass
class RecordProcessor:
    """Turns the model's records into those that a job writes, and keeps count for the job's summary."""

    needs_times: bool
    min_confidence: float
    min_support: float
    prepend: str
    append: str
    tags: Literal["none", "after", "alone"] = "none"  # where keywords go in the caption, for a sidecar
    is_choosy: bool = False  # Captions that are doubtful or thin are held back.
    done: set[str] = field(default_factory=set)
    failed: list[MediaError] = field(default_factory=list)
    doubtful: list[Record] = field(default_factory=list)

    def process(self, record: Record) -> Record:
        """Return the record to write. Failures and doubtful captions are logged at once."""
        path = record["path"]
        if self.needs_times and record.get("kind") == "image":
            record = MediaError(_IMAGE_HAS_NO_TIMES, path).to_record()
        if "error" in record:
            self.fail(MediaError(record["error"], path))
            return record
        for measure, least in {"confidence": self.min_confidence, "support": self.min_support}.items():
            if record.get(measure, 0) < least:
                self.doubtful.append(record)
                place = f"{path} at {timestamp(record['start'])}" if "start" in record else path
                value = f"{record[measure]:.3f}" if measure in record else "unknown"
                log.warning("%s: left unwritten, with %s %s: %s", place, measure, value, record["caption"])
                kept = {
                    name: each for name, each in record.items() if name not in ("caption", "alternatives")
                }
                return kept | {
                    "skipped": f"{measure} below {least:g}" if measure in record else f"{measure} unknown"
                }
        if self.is_choosy and not is_worth_writing(
            record["caption"], record.get("support"), record["usable"], None
        ):
            self.doubtful.append(record)
            log.warning("%s: held back as doubtful or thin: %s", path, record["caption"])
            return {"path": path, "skipped": "doubtful or thin"}
        self.done.add(path)
        if self.tags != "none":
            opening = [] if self.tags == "alone" else [record["caption"].rstrip(".")]
            record = record | {"caption": ", ".join([*opening, *record["keywords"]])}
        alternatives = [self._add_fixed_text(each) for each in record.get("alternatives", ())]
        return self._add_fixed_text(record) | ({"alternatives": alternatives} if alternatives else {})

    def fail(self, error: MediaError) -> None:
        """Count a file as failed, even if it was counted as done before."""
        self.done.discard(error.path or "")
        self.failed.append(error)
        log.error("%s", error)

    def summary(self, total_files: int, replaced: ReplacedWords | None) -> JobSummary:
        skipped = total_files - len(self.done) - len(self.failed)
        saved = (replaced.count, replaced.path) if replaced else ()
        return JobSummary(len(self.done), skipped, tuple(self.failed), tuple(self.doubtful), *saved)

    def _add_fixed_text(self, record: Record) -> Record:
        return record | {"caption": _join(_join(self.prepend, record["caption"]), self.append)}


def is_worth_writing(
    caption: str, support: float | None, usable: float | None, min_support: float | None
) -> bool:
    """Whether a model's caption may go into a photo's metadata. A user's minimum decides alone."""
    if min_support is not None:
        return (support or 0) >= min_support
    if support is None:  # The model cannot tell.
        return True
    is_thin = len(caption.split()) < _FEWEST_WORDS or (usable is not None and usable < _LEAST_USABLE)
    return support >= _LEAST_SUPPORT and not is_thin


def timestamp(seconds: float) -> str:
    """Format a time as 01:02:03.456."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _join(first: str, second: str) -> str:
    """Join two texts with a space, unless they have one already or the second starts with punctuation."""
    no_space = not first or not second or first[-1].isspace() or second[0].isspace() or second[0] in ",.;:!?"
    return first + second if no_space else f"{first} {second}"
