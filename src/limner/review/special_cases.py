"""How the default style speaks of people: without guessing at gender, and without judging them."""

from collections.abc import Sequence
from dataclasses import replace

from limner.concepts.evidence import Evidence
from limner.english.concepts import lineage
from limner.english.phrases import Part, word_at
from limner.english.words import NEUTRAL, NUMBERS, PEOPLE, PLACES, SAID_OF_PEOPLE

_PLURALS = {"person": "people", "child": "children"}
_SURELY_A_CHILD = 0.6
_SURELY_THERE = 0.7
_BEFORE_CLOTHES = frozenset({"in", "with", "wearing", "wears", "holding", "holds", "and"})


def may_recur(part: Part) -> bool:
    """A second "person" is no repeat, since the first may have been "a man" and this one "a woman"."""
    return part.word in (*_PLURALS, *_PLURALS.values())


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


def may_describe(adjective: Part, noun: Part) -> bool:
    """Nothing is said of a person's colour, origin, body or health. A "tennis player" is fine."""
    is_anyone = noun.word in PEOPLE or noun.word in NEUTRAL
    return not is_anyone or adjective.word in SAID_OF_PEOPLE | NUMBERS


def without_gender(part: Part, evidence: Evidence) -> Part:
    """Say "person" or "child" for "man" or "girl". Age is a guess too, so "child" needs support."""
    if (word := NEUTRAL.get(part.word)) is None:
        return part
    if part.word in ("girl", "girls", "boy", "boys"):
        choices = ("children", "people") if part.is_plural else ("child", "person")
        word = choices[evidence.of_word(choices[0]) < _SURELY_A_CHILD]
    return replace(part.reworded(word), truth=evidence.of_word(word) or part.truth)


def without_twins(parts: Sequence[Part]) -> list[Part]:
    """Without their genders, "a man and a woman" are "two people", and a second person is "another"."""
    result: list[Part] = []
    for part in parts:
        words = [each.word for each in result]
        first = words.index(part.word) if may_recur(part) and part.word in words else None
        if first is not None and words[first + 1 :] in (["and"], ["and", "a"]):
            if part.word in _PLURALS and first and words[first - 1] == "a":
                result[first - 1 : first + 1] = (
                    result[first - 1].reworded("two"),
                    part.reworded(_PLURALS[part.word]),
                )
            del result[first + 1 :]
            continue
        if first is not None and words[-1] == "a":
            result[-1] = result[-1].reworded("another")
        result.append(part)
    return result
