"""Mistakes that the network often makes in a caption of a person."""

from collections.abc import Sequence

from limner.english.concepts import lineage
from limner.english.phrases import Part, word_at
from limner.english.words import PEOPLE, PLACES

_SURELY_THERE = 0.7
_BEFORE_CLOTHES = frozenset({"in", "with", "wearing", "wears", "holding", "holds", "and"})


def goes_without_saying(parts: Sequence[Part], at: int) -> bool:
    """Whether this is the "face" of "a person with a face", which the network takes from the concepts."""
    is_after_person = any(each.word in PEOPLE for each in parts[:at])
    return (
        parts[at].word in ("face", "faces")
        and is_after_person
        and word_at(parts, at - 1) not in ("their", "his", "her")
    )


def is_said_again(parts: Sequence[Part], at: int) -> bool:
    """Whether this is the "soldier" of "a person next to a soldier", which is most often that same person."""
    concept = parts[at].concept
    is_occupation = concept is not None and concept.kind == "person" and parts[at].word not in PEOPLE
    return is_occupation and not parts[at].is_plural and any(each.word == "person" for each in parts[:at])


def misplaces_clothing(parts: Sequence[Part], at: int) -> bool:
    """Whether this is the "skirt" of "a person standing on a skirt". Clothes are worn or held."""
    link = next((each.word for each in reversed(parts[:at]) if each.word in _BEFORE_CLOTHES | PLACES), "in")
    return _is_clothing(parts[at]) and link not in _BEFORE_CLOTHES and word_at(parts, 1) in PEOPLE


def with_subject(parts: list[Part], subject: list[Part]) -> list[Part]:
    """Turn a bare "a person" into "a person with a cabbage", if the picture's subject is such a thing."""
    concept = subject[-1].concept if subject else None
    if (
        not concept
        or concept.kind in ("person", "activity", "place")
        or len(parts) != 2
        or parts[1].word not in PEOPLE
    ):
        return parts
    if subject[-1].truth < _SURELY_THERE or not concept.parent:
        return parts
    return [*parts, Part("in" if _is_clothing(subject[-1]) else "with"), *subject]


def _is_clothing(part: Part) -> bool:
    return part.concept is not None and any(each.name == "clothing" for each in lineage(part.concept))
