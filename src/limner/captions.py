"""What is asked of a captioner, and what it answers."""

from dataclasses import dataclass
from typing import Any

from limner.config import Decoding, Kind
from limner.errors import UsageError


@dataclass(frozen=True)
class CaptionOptions:
    """How captions are searched for and shown.

    Jobs compare this value when they resume, and send it to a cluster's workers as JSON. So a new
    option is a field here, of a type that JSON can hold, with a default that changes nothing.
    """

    beam: int | None = None  # None: the model's own width
    raw: bool = False  # the text as trained, not as a sentence

    def __post_init__(self) -> None:
        check_counts(beam=self.beam)

    def applied_to(self, decoding: Decoding) -> Decoding:
        """A model's own settings, changed by these."""
        return decoding.model_copy(
            update={"beam": self.beam or decoding.beam, "sentences": decoding.sentences and not self.raw}
        )


@dataclass(frozen=True)
class Caption:
    text: str
    confidence: float  # the geometric mean of the tokens' probabilities
    kind: Kind  # of the input
    model: str
    path: str | None = None
    start: float | None = None  # of a video's segment, in seconds
    end: float | None = None

    def __str__(self) -> str:
        return self.text

    def to_record(self) -> dict[str, Any]:
        """The caption as one line of JSONL output."""
        record = {
            "path": self.path,
            "kind": self.kind,
            "caption": self.text,
            "confidence": self.confidence,
            "model": self.model,
        }
        return record if self.start is None else record | {"start": self.start, "end": self.end}


def check_counts(**counts: int | None) -> None:
    for name, value in counts.items():
        if value is not None and (not isinstance(value, int) or value < 1):
            raise UsageError(f"{name} must be a whole number of at least 1, not {value!r}")
