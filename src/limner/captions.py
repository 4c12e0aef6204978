"""What is asked of a captioner, and what it answers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from limner.config import Decoding, Kind
from limner.errors import UsageError
from limner.wording import WordRules, split_words

_MOST_TOKENS_A_WORD = 3


@dataclass(frozen=True)
class CaptionOptions:
    """How captions are searched for and shown.

    Jobs compare this value when they resume, and send it to a cluster's workers as JSON. So a new
    option is a field here, of a type that JSON can hold, with a default that changes nothing.
    """

    beam: int | None = None  # None: the model's own width
    raw: bool = False  # the text as trained, not as a sentence
    count: int = 1  # the best caption, and count - 1 alternatives
    sample: bool = False  # draw captions instead of searching for the likeliest
    seed: int = 0
    temperature: float = 1.0
    prefix: str = ""  # words for the model to continue
    banned: Sequence[str] | str = ()  # words or phrases; in a string, commas part them
    min_words: int = 0
    max_words: int | None = None
    no_repeat: bool | None = None  # None: the model's own setting
    style: str | None = None  # one that the model was trained with
    prompt: str | None = None  # for a vision-language model

    def __post_init__(self) -> None:
        check_counts(beam=self.beam, count=self.count, max_words=self.max_words)
        check_counts(0, seed=self.seed, min_words=self.min_words)
        phrases = self.banned.split(",") if isinstance(self.banned, str) else self.banned
        object.__setattr__(self, "banned", tuple(each.strip() for each in phrases if each.strip()))
        if wordless := [each for each in self.banned if not split_words(each)]:
            raise UsageError(f"only words can be banned, and {wordless[0]!r} has none")
        if not (math.isfinite(self.temperature) and self.temperature > 0):
            raise UsageError(f"temperature must be above 0, not {self.temperature}")
        if not self.sample and (self.seed or self.temperature != 1):
            raise UsageError("a seed and a temperature act only on samples; give --sample too")
        if self.max_words is not None and max(self.min_words, len(split_words(self.prefix))) > self.max_words:
            raise UsageError(f"max_words ({self.max_words}) leaves no room for min_words or the prefix")
        if re.search("[\ud800-\udfff]", self.prefix + (self.prompt or "")):
            raise UsageError("the prefix or the prompt is not valid text; check the terminal's encoding")

    @property
    def word_rules(self) -> WordRules:
        return WordRules(self.banned, self.min_words, self.max_words)

    def applied_to(self, decoding: Decoding) -> Decoding:
        """A model's own settings, changed by these."""
        changes = {
            "beam": self.beam or decoding.beam,
            "max_tokens": max(decoding.max_tokens, _MOST_TOKENS_A_WORD * self.min_words),
            "no_repeat": decoding.no_repeat if self.no_repeat is None else self.no_repeat,
            "style": self.style or decoding.style,
            "sentences": decoding.sentences and not self.raw,
        }
        return decoding.model_copy(update=changes)


@dataclass(frozen=True)
class Candidate:
    text: str
    confidence: float  # the geometric mean of the tokens' probabilities


@dataclass(frozen=True)
class Caption(Candidate):
    kind: Kind  # of the input
    model: str
    path: str | None = None
    start: float | None = None  # of a video's segment, in seconds
    end: float | None = None
    alternatives: tuple[Candidate, ...] = ()

    def __str__(self) -> str:
        return self.text

    def to_record(self) -> dict[str, Any]:
        """The caption as one line of JSONL output."""
        record: dict[str, Any] = {
            "path": self.path,
            "kind": self.kind,
            "caption": self.text,
            "confidence": self.confidence,
            "model": self.model,
        }
        if self.alternatives:
            record["alternatives"] = [
                {"caption": each.text, "confidence": each.confidence} for each in self.alternatives
            ]
        return record if self.start is None else record | {"start": self.start, "end": self.end}


def check_counts(least: int = 1, /, **counts: int | None) -> None:
    for name, value in counts.items():
        if value is not None and (not isinstance(value, int) or value < least):
            raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}")
