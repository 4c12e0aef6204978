"""A caption as words, and as much grammar as it takes to divide it into phrases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from limner.english.concepts import concepts_by_name
from limner.english.words import AUXILIARIES, DETERMINERS, LINKS, RELATIONS, Role

_CLAIM_NOTHING = LINKS | DETERMINERS | RELATIONS


@dataclass(frozen=True)
class Part:
    """A word of a caption.

    Attributes:
        text: As the model writes it, with any punctuation that touches it.
        scores: The log probability of each of its tokens. Words that the model did not write have none.
        role: Its part in the sentence.
        gap: The white space before it.
        opens_phrase: Whether the caption could stop just before it.
        word: The text in lower case, without its punctuation.
    """

    text: str
    scores: tuple[float, ...] = ()
    role: Role = Role.FUNCTION
    gap: str = " "
    opens_phrase: bool = False
    word: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:  # Every part's word is read, and a cached property would take a lock.
        object.__setattr__(self, "word", self.text.lower().rstrip(",.;:!?"))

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


def with_phrases(parts: Sequence[Part]) -> list[Part]:
    """Guess where phrases open, for a network that has not learned to say so."""
    result: list[Part] = []
    for at, part in enumerate(parts):
        before, word = word_at(parts, at - 1), part.word
        is_verb = word in AUXILIARIES or is_participle(word)
        may_open = is_verb or (word in LINKS and word not in ("of", "and"))
        follows_verb = (is_participle(before) or before.endswith("ed")) and word_at(
            parts, at - 2
        ) not in DETERMINERS
        opens = may_open and bool(before) and before not in _CLAIM_NOTHING and not follows_verb
        result.append(replace(part, opens_phrase=True) if opens else part)
    return result


def is_participle(word: str) -> bool:
    is_thing = word in concepts_by_name() and concepts_by_name()[word].kind != "activity"  # as "building" is
    has_stem = re.search("[aeiouy].*ing$", word)  # "Ring" and "string" have none.
    return word in ("parked", "perched") or bool(has_stem and not is_thing)


def cut(parts: Sequence[Part], length: int) -> list[Part]:
    """Return the first words, without a comma that led on to the rest."""
    last = parts[length - 1]
    return [*parts[: length - 1], replace(last, text=last.text[:-1]) if last.text.endswith(",") else last]


def claims_something(word: str) -> bool:
    return word not in _CLAIM_NOTHING


def article_for(word: str) -> str:
    return "an" if re.match(r"[ai]|o(?!ne$)|e(?!u)|u(?!ni|s[eu]|ten)|hour", word) else "a"
