"""Caption a job's files. This machine and a cluster's workers run the same code on the same batches."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic

from limner.captioner import Captioner
from limner.captions import CaptionOptions
from limner.errors import MediaError
from limner.jobs.records import Record, Result
from limner.jobs.subtitles import clock
from limner.media.shots import SegmentLengths

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30


@dataclass(frozen=True)
class Task:
    """What is asked of the model for every file."""

    options: CaptionOptions
    segments: SegmentLengths | None
    batch_size: int

    def batches(self, paths: Sequence[str]) -> list[Sequence[str]]:
        """A confidence's last digits depend on the rest of its batch, so everyone divides files alike."""
        size = 1 if self.segments else self.batch_size
        return [paths[start : start + size] for start in range(0, len(paths), size)]

    def run(self, captioner: Captioner, paths: Sequence[str]) -> Iterator[Result]:
        if self.segments:
            yield from (Result(path, self._segments(captioner, path)) for path in paths)
        else:
            answers = captioner.caption_many(paths, self.options, batch_size=self.batch_size, errors="yield")
            yield from (Result(path, [each.to_record()]) for path, each in zip(paths, answers, strict=True))

    def _segments(self, captioner: Captioner, path: str) -> Iterator[Record]:
        reported = monotonic()
        try:
            for segment in captioner.caption_segments(path, self.options, lengths=self.segments):
                yield segment.to_record()
                if segment.end and monotonic() - reported >= _SECONDS_BETWEEN_LINES:
                    log.info("%s: captioned up to %s", path, clock(segment.end))
                    reported = monotonic()
        except MediaError as error:
            yield error.to_record()
