"""A stretch of a video, which stands in for the video's path."""

from dataclasses import dataclass
from pathlib import Path

Span = tuple[float, float]  # a start and an end, in seconds


@dataclass(frozen=True)
class Moment:
    """Whatever reads frames takes them from `span`. To all else, this is the file's path."""

    path: Path
    span: Span

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{self.path}{fragment(self.span)}"


def fragment(span: Span | None) -> str:
    """Write a span as it follows a video's name in a web address: #t=5,12.5."""
    return f"#t={span[0]:.10g},{span[1]:.10g}" if span else ""
