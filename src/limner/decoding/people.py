"""How the default style speaks of people: without guessing at gender, and without judging them."""

from collections.abc import Sequence
from dataclasses import replace

from limner.concepts.evidence import Evidence
from limner.decoding.english import NEUTRAL, NUMBERS, PEOPLE, SAID_OF_PEOPLE
from limner.decoding.phrases import Part, word_at

_PLURALS = {"person": "people", "child": "children"}
_SURELY_A_CHILD = 0.6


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
