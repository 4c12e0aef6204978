"""What flows through a job: the records that `--format jsonl` shows, file by file."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

# Has "path", and one of "caption", "error" and "skipped" (why a caption is left unwritten).
Record = dict[str, Any]
Writer = Callable[[Iterable[Record]], Iterator[str]]


class Result(NamedTuple):
    path: str
    records: Iterable[Record]  # one, or one for each segment; they may be computed as they are read


class Destination(Protocol):
    """Where a job's results go."""

    def needs(self, path: str) -> bool:
        """Whether this file is still to be captioned. Raises MediaError if its result can have no place."""
        ...

    def write(self, results: Iterable[Result]) -> None:
        """Keep each result as it comes."""
        ...
