"""What writers hand to the review, and what it hands back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import Protocol, Self

from limner.captions import Candidate, Word
from limner.concepts.reviewer import Reviewer
from limner.concepts.word_probe import WordProbe
from limner.config import Decoding, Subject
from limner.english.phrases import Part, as_text, split_parts, with_phrases
from limner.observation import Observation
from limner.options import CaptionOptions


@dataclass(frozen=True)
class Draft:
    """One wording of a caption. `Candidate` explains the confidence and the support."""

    parts: Sequence[Part]
    confidence: float
    support: float | None = None
    says_enough: float | None = None  # the chance that, if it is true, it gives the picture's gist
    is_scored: bool = True  # whether its parts have their tokens' probabilities
    is_phrased: bool = False  # whether its network said where its phrases open
    source: str = "default"  # or "long", another "style", an "abridged" long draft, a bare "name", or "named"

    @property
    def text(self) -> str:
        return as_text(self.parts)

    def divided(self) -> Self:
        """Guess where its phrases open, unless its network said so."""
        return self if self.is_phrased else replace(self, parts=with_phrases(self.parts))

    def respelled(self, text: str, further: float = 1.0) -> Self:
        """Give the words of `text` the probabilities of these, in order, and any more that of `further`."""
        scores = [each.scores for each in self.parts]
        pairs = zip(split_parts(text), chain(scores, repeat((math.log(further),))), strict=False)
        return replace(self, parts=[replace(part, scores=score) for part, score in pairs])

    def as_candidate(self) -> Candidate:
        words = tuple(Word(each.text, math.exp(sum(each.scores))) for each in self.parts if self.is_scored)
        usable = None if self.support is None or self.says_enough is None else self.support * self.says_enough
        return Candidate(self.text, self.confidence, words=words, support=self.support, usable=usable)


@dataclass(frozen=True)
class Choice:
    """The review's result for one picture.

    Attributes:
        drafts: The wordings, best first. There are none if the options allow none.
        form: What the picture is, if the model can tell.
        model: The name of the model whose words these are.
    """

    drafts: Sequence[Draft]
    form: str | None
    model: str


@dataclass(frozen=True)
class Drafts:
    """What a writer offers for one picture, and what the review must know of that writer.

    Attributes:
        found: The drafts, best first.
        model: The writer's name.
        decoding: Whether they are to be checked, and how they are to be spelled.
        probe: It knows how likely each of the writer's words is to be true. Without one, none is rated.
        reviewer: The weights that rate its drafts, which a writer with a probe has.
        is_long: Whether a long caption is wanted.
        fixed: How many words at the start are the user's own. They are never changed.
        has_users_names: Whether the writer learned sentences that open with a user's own names.
        subjects: The user's own subjects that the picture shows. The review puts their names in.
        draft_again: With subjects, this drafts under other options.
        under_rules: If the writer left the user's rules on words aside, this drafts again under them.
        lengthens: For a detailed description, the short caption that it is to replace.
        scene: The part of a clip that they describe, and are checked against, if not the whole.
    """

    found: Sequence[Draft]
    model: str
    decoding: Decoding = field(default_factory=Decoding)
    probe: WordProbe | None = None
    reviewer: Reviewer | None = None
    is_long: bool = False
    fixed: int = 0
    has_users_names: bool = False
    subjects: Sequence[Subject] = ()
    draft_again: "Callable[[CaptionOptions], Drafts] | None" = None
    under_rules: "Callable[[], Drafts] | None" = None
    lengthens: Choice | None = None
    scene: Observation | None = None


class Writer(Protocol):
    def write(self, seen: Sequence[Observation], options: CaptionOptions) -> list[Drafts]: ...
