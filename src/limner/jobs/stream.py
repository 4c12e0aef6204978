"""Results on standard output, or any other open text file."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TextIO

from limner.jobs.records import Result, Writer


@dataclass(frozen=True)
class Stream:
    """A `Destination` that remembers nothing."""

    file: TextIO
    writer: Writer

    def needs(self, path: str) -> bool:
        return True

    def write(self, results: Iterable[Result]) -> None:
        for piece in self.writer(record for result in results for record in result.records):
            self.file.write(piece)
            self.file.flush()
