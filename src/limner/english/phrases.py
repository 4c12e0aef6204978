"""As much grammar as it takes to shorten a caption and leave a sentence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from limner.english.concepts import Concept
from limner.english.words import (
    AUXILIARIES,
    CLAUSE_OPENERS,
    COLLECTIVES,
    DETERMINERS,
    NUMBERS,
    PLACES,
    POSTURES,
    Role,
)

_ARTICLES = ("a", "an")


@dataclass(frozen=True)
class Part:
    """A word of a caption, or all the words of a concept's name.

    Attributes:
        text: As the model writes it, with any punctuation that touches it.
        scores: The log probability of each of its tokens. Words that the model did not write have none.
        role: Its part in the sentence.
        truth: The chance that it is true of the picture.
        concept: What it names, if that is among the picture's best concepts.
        gap: The white space before it.
    """

    text: str
    scores: tuple[float, ...] = ()
    role: Role = Role.FUNCTION
    truth: float = 1.0
    concept: Concept | None = None
    gap: str = " "

    @cached_property
    def word(self) -> str:
        return self.text.lower().rstrip(",.;:!?")

    @property
    def is_plural(self) -> bool:
        if self.concept:  # "A sheep" is singular, and "scissors" are plural.
            is_own_plural = self.concept.plural == self.concept.name and self.concept.article
            return self.word == self.concept.plural.lower() and not is_own_plural
        return bool(re.fullmatch(r".*[^su']s|people|children|men|women", self.word))

    @property
    def needs_article(self) -> bool:
        """Whether it surely names one counted thing. A food may be an amount too: "a plate of cake"."""
        concept = self.concept
        is_counted = bool(
            concept
            and concept.article
            and concept.plural != concept.name
            and concept.kind not in ("food", "plant")
        )
        return (is_counted and not self.is_plural) or self.word in ("person", "child")

    def reworded(self, word: str) -> Self:
        return replace(self, text=word + self.text[len(self.word) :])


def as_text(parts: Sequence[Part]) -> str:
    return "".join(each.gap + each.text for each in parts).lstrip()


def split_parts(text: str) -> list[Part]:
    return [Part(word, gap=gap or " ") for gap, word in re.findall(r"(\s*)(\S+)", text)]


def word_at(parts: Sequence[Part], at: int) -> str:
    return parts[at].word if 0 <= at < len(parts) else ""


def head_of(parts: Sequence[Part], at: int) -> int | None:
    """Return the place of the noun that a word describes or is: of "bat" in "a red baseball bat"."""
    head = None
    for place in range(at, len(parts)):
        part = parts[place]
        if part.role == Role.NOUN:
            head = place
            if part.text.endswith(","):
                break
        elif part.role != Role.MODIFIER and not (part.word == "and" and place > at and head is None):
            break
    return head


def counts_one(parts: Sequence[Part], at: int) -> bool:
    """Whether a number or a word such as "pair" comes before a singular, as in "a pair of hammer"."""
    head = head_of(parts, at + 1 + (parts[at].word in COLLECTIVES))
    return head is not None and parts[head].needs_article and parts[at].word != "one"


def lacks_partner(parts: Sequence[Part], at: int) -> bool:
    """Whether this is the "each other" or the "together" of a single thing."""
    if word_at(parts, at) != "together" and (word_at(parts, at), word_at(parts, at + 1)) != ("each", "other"):
        return False
    nouns = [each for place, each in enumerate(parts[:at]) if head_of(parts, place) == place]
    return len(nouns) == 1 and not nouns[0].is_plural


def can_end(parts: Sequence[Part], length: int) -> bool:
    """Whether the first `length` parts are a caption by themselves."""
    if not length or head_of(parts, length - 1) != length - 1:
        return False
    # "A plate" is as true as "a plate of pasta". But "a group" or "a body" is no end.
    if word_at(parts, length) == "of" and parts[length - 1].word in COLLECTIVES:
        return False
    return length == len(parts) or not any(each.word in CLAUSE_OPENERS for each in parts[:length])


def cut_before(parts: Sequence[Part], at: int) -> list[Part]:
    """Return the longest caption that ends before `parts[at]`. It is empty if there is none."""
    return list(parts[: next((length for length in range(at, 0, -1) if can_end(parts, length)), 0)])


def without(parts: Sequence[Part], at: int) -> list[Part]:
    """Take out a word, and as little with it as leaves a caption."""
    for shorten in (_without_number, _without_adjective, _without_posture, _without_aside):
        if shorter := shorten(parts, at):
            return shorter
    return cut_before(parts, at)


def _without_number(parts: Sequence[Part], at: int) -> list[Part] | None:
    """Turn "two pears" or "a bunch of pears" into "a pear"."""
    is_collective = parts[at].word in COLLECTIVES and word_at(parts, at + 1) == "of"
    start, end = (at - (word_at(parts, at - 1) in _ARTICLES), at + 2) if is_collective else (at, at + 1)
    head = head_of(parts, end)
    if not (is_collective or parts[at].word in NUMBERS) or head is None:
        return None
    noun, rest = parts[head], parts[head + 1 :]
    if noun.concept and noun.concept.article and noun.word != "people":
        if any(each.word in ("each", "together", "their", "them") for each in rest):
            rest = []
        return [*parts[:start], Part("a"), *parts[end:head], noun.reworded(noun.concept.name), *rest]
    return [*parts[:start], *parts[end:]] if start == at - is_collective else None


def _without_adjective(parts: Sequence[Part], at: int) -> list[Part] | None:
    """One of a list goes with the rest, because a black and white dog is not "a black dog"."""
    if head_of(parts, at) in (None, at) or parts[at].word in NUMBERS:
        return None
    start, end = at, at + 1
    while step := _listed_with(parts, start, -1):
        start -= step
    while step := _listed_with(parts, end - 1, 1):
        end += step
    return [*parts[:start], *parts[end:]]


def _listed_with(parts: Sequence[Part], at: int, direction: int) -> int:
    """Return how far away the next adjective of a list is, in one direction, or 0 if there is none."""
    step = 1 + (word_at(parts, at + direction) == "and")
    other = at + step * direction
    if not (word_at(parts, other) and parts[other].role == parts[at].role == Role.MODIFIER):
        return 0
    return step if step == 2 or parts[min(at, other)].text.endswith(",") else 0


def _without_posture(parts: Sequence[Part], at: int) -> list[Part] | None:
    """Turn "a fish that is standing in the water" into "a fish in the water"."""
    if parts[at].word not in POSTURES or word_at(parts, at + 1) not in PLACES:
        return None
    start = at
    while word_at(parts, start - 1) in (*AUXILIARIES, "that"):
        start -= 1
    return [*parts[:start], *parts[at + 1 :]] if start and head_of(parts, start - 1) == start - 1 else None


def _without_aside(parts: Sequence[Part], at: int) -> list[Part] | None:
    """Turn "a person in a red hat riding a horse" into "a person riding a horse"."""
    start = len(cut_before(parts, at))
    if not start or parts[start].word not in ("in", "with", "wearing") or cut_before(parts, start - 1):
        return None
    for end in range(at + 1, len(parts) - 1):
        is_verb = parts[end].role == Role.OTHER and parts[end].word.endswith("ing")
        if head_of(parts, end - 1) == end - 1 and (is_verb or parts[end].word in AUXILIARIES):
            return [*parts[:start], *parts[end:]]
    return None


def as_noun_phrase(parts: Sequence[Part]) -> list[Part]:
    """Make a caption fit to follow "a painting of": "a dog is running" becomes "a dog running"."""
    parts = [each for each in parts if each.word not in (*AUXILIARIES, "there", "that")]
    for at, part in enumerate(parts):
        if part.word in ("has", "have") or (
            part.role == Role.OTHER and not part.word.endswith(("ing", "ed"))
        ):
            return cut_before(parts, at)
    return parts


def agreeing(parts: Sequence[Part], is_start: bool = True) -> list[Part]:
    """Put right the articles, and the verb after the subject, once words have been dropped or replaced."""
    result: list[Part] = []
    for at, part in enumerate(parts):
        opens = (at == 0 and is_start) or (
            word_at(parts, at - 1) == "of" and parts[at - 2].role == Role.FUNCTION
        )
        if (
            opens
            and (own := head_of(parts, at)) is not None
            and parts[own].needs_article
            and part.word not in NUMBERS
        ):
            result.append(Part(article_for(part)))
        head = head_of(parts, at + 1)
        if part.word in _ARTICLES and head is not None:
            concept = parts[head].concept
            if (
                concept
                and (parts[head].is_plural or not concept.article)
                and word_at(parts, at + 1) not in COLLECTIVES
            ):
                continue
            part = part.reworded(article_for(parts[at + 1]))
        elif (
            part.word in ("is", "are")
            and (subject := result[: len(result) - (word_at(parts, at - 1) == "that")])
            and head_of(subject, int(subject[0].word in DETERMINERS)) == len(subject) - 1
        ):
            is_many = subject[-1].is_plural or subject[0].word in NUMBERS - {"one"}
            part = part.reworded("are" if is_many else "is")
        elif part.word == "laying" and word_at(parts, at + 1) in (*PLACES, "down"):
            part = part.reworded("lying")  # Most references make this mistake, so the network learns it.
        result.append(part)
    return [*result[:-1], replace(result[-1], text=result[-1].text.rstrip(",;:"))] if result else []


def article_for(part: Part) -> str:
    if part.concept and part.concept.article:
        return part.concept.article
    return "an" if re.match(r"[ai]|o(?!ne$)|e(?!u)|u(?!ni|s[eu]|ten)|hour", part.word) else "a"
