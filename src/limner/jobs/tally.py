"""Count what became of a job's files, and report failures and doubts as they happen."""

import logging
from dataclasses import dataclass

from limner.errors import MediaError
from limner.jobs.records import Record
from limner.jobs.subtitles import clock

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobSummary:
    done: int  # files whose captions this run wrote
    skipped: int  # files that had a caption already, or got only a doubtful one
    failed: tuple[MediaError, ...]
    doubtful: tuple[Record, ...]  # the records below the minimum confidence, with their captions

    def __str__(self) -> str:
        counts = f"{self.done:,} done, {self.skipped:,} skipped, {len(self.failed):,} failed"
        return counts + (
            f"; {len(self.doubtful):,} left unwritten for low confidence" if self.doubtful else ""
        )


class Tally:
    def __init__(self, total: int) -> None:
        self._total = total
        self._done: set[str] = set()
        self._failed: list[MediaError] = []
        self._doubtful: list[Record] = []

    def caption(self, path: str) -> None:
        self._done.add(path)

    def skip(self, path: str) -> None:
        """Take back a caption that was not needed after all."""
        self._done.discard(path)

    def fail(self, error: MediaError) -> None:
        self._done.discard(error.path or "")
        self._failed.append(error)
        log.error("%s", error)

    def doubt(self, record: Record) -> None:
        self._doubtful.append(record)
        place = record["path"] + (f" at {clock(record['start'])}" if "start" in record else "")
        log.warning(
            "%s: left unwritten, with confidence %.3f: %s", place, record["confidence"], record["caption"]
        )

    def summary(self) -> JobSummary:
        skipped = self._total - len(self._done) - len(self._failed)
        return JobSummary(len(self._done), skipped, tuple(self._failed), tuple(self._doubtful))
