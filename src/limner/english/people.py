"""The one policy about people: a caption guesses at no gender unless asked, and judges nobody.

It holds for whatever any writer drafts by default. Words that are the user's own are left as they are: a
prefix, a quotation, the answer to a prompt, a named style, and what a fine-tune learned from their captions.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from limner.english import words as english
from limner.english.concepts import concepts_by_name
from limner.english.phrases import Part, article_for, as_text, head_of, split_parts, word_at
from limner.english.words import Role

_PLURALS = {"person": "people", "child": "children"}
_OF_PEOPLE = english.PERSONAL | english.NEUTRAL.keys()
_SMALL = ("little", "small")  # Of anyone but a child, these speak of the body.
_OPENERS = english.LINKS | english.DETERMINERS | english.AMOUNTS | english.PRESENTING | english.COPULAS


def in_keeping(sentence: str, gender: bool, fixed: int = 0) -> str:
    """Apply the whole policy to a sentence in plain text. Its first `fixed` words stay."""
    text = as_text(parts_in_keeping(split_parts(sentence), gender, fixed))
    if sentence[:1].isupper():
        text = text[:1].upper() + text[1:]
    return text + "." * (sentence.endswith(".") and not text.endswith("."))


def parts_in_keeping(
    parts: Sequence[Part], gender: bool, fixed: int = 0, is_young: bool = False
) -> list[Part]:
    """A woman too may be called a girl. With `is_young`, the picture suggests that a child is meant."""
    if not any(is_person(each) or each.word in _OF_PEOPLE for each in parts):
        return list(parts)
    parts = _with_roles(list(parts))
    own, parts = parts[:fixed], parts[fixed:]
    parts = without_judgements(parts if gender else without_gender(parts, is_young))
    return [*own, *(parts if gender else without_twins(parts))]


def is_person(part: Part) -> bool:
    return part.word.rpartition(" ")[2].removesuffix("'s") in english.PERSON_NOUNS


def may_describe(adjective: Part, noun: Part) -> bool:
    """Nothing is said of a person's colour, origin, age, body or health. A "tennis player" is fine."""
    if not is_person(noun):
        return True
    if adjective.word in _SMALL:
        return noun.word not in ("person", "people", "adult", "adults", "man", "men", "woman", "women")
    is_occupation = noun.word not in english.PEOPLE and noun.word not in english.NEUTRAL
    is_its_field = is_occupation and _is_listed_noun(adjective.word)
    return is_its_field or adjective.word in english.SAID_OF_PEOPLE | english.NUMBERS


def without_judgements(parts: Sequence[Part]) -> list[Part]:
    """Drop the adjectives that may not describe a person, and cut where a clause goes on to judge one."""
    dropped = {
        at
        for at, part in enumerate(parts)
        if (head := head_of(parts, at)) not in (None, at) and not may_describe(part, parts[head or 0])
    }
    # The commas and the "and" of a list go with the words that they joined.
    kept = [
        replace(part, text=part.text.rstrip(","))
        if at + 1 in dropped and part.role == Role.MODIFIER
        else part
        for at, part in enumerate(parts)
        if at not in dropped and not (part.word == "and" and _joins_dropped(parts, at, dropped))
    ]
    if (start := first_judgement(kept)) is not None:
        kept = [*kept[: start - 1], replace(kept[start - 1], text=kept[start - 1].text.rstrip(","))]
    return _with_articles(kept)


def first_judgement(parts: Sequence[Part]) -> int | None:
    """Return where a phrase such as "is blind" or "with dark skin" starts, which no dropped word mends."""
    quoted = _quoted(parts)
    people = (at for at, each in enumerate(parts) if is_person(each) or each.word in english.PERSONAL)
    first = next(people, len(parts)) + 1
    for at, part in enumerate(parts[first:], first):
        if quoted[at]:
            continue
        if part.word in english.COPULAS and _has_person_as_subject(parts, at) and _judges(parts[at + 1 :]):
            return at - (word_at(parts, at - 1) in ("who", "that"))
        if part.word in english.TRAITS:
            starts = (place for place in reversed(range(1, at)) if parts[place].word in english.LINKS)
            start = next(starts, at)
            return start - (word_at(parts, start - 1) in ("who", "that", "and"))
    return None


def without_gender(parts: Sequence[Part], is_young: bool) -> list[Part]:
    """Say "person" for "man", and "their" for "her"."""
    result = list(parts)
    for at, (part, is_quoted) in enumerate(zip(parts, _quoted(parts), strict=True)):
        is_gendered = part.word.replace("\u2019", "'") in _OF_PEOPLE
        if (
            is_gendered
            and not (is_quoted or _is_in_a_name(parts, at))
            and (word := _neutral(parts, at, is_young))
        ):
            result[at] = part.reworded(word)
    return [word for each in result for word in _as_words(each)]


def _as_words(part: Part) -> list[Part]:
    """Divide a wording such as "police officer"."""
    first, *rest = part.text.split()
    return [part] if not rest else [replace(part, text=first), *(Part(each, role=part.role) for each in rest)]


def without_twins(parts: Sequence[Part]) -> list[Part]:
    """Without their genders, "a man and a woman" are "two people", and a second person is "another"."""
    result: list[Part] = []
    for part in parts:
        words = [each.word for each in result] if may_recur(part) else []
        first = words.index(part.word) if part.word in words else None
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


def may_recur(part: Part) -> bool:
    """A second "person" is no repeat, since the first may have been "a man" and this one "a woman"."""
    return part.word in (*_PLURALS, *_PLURALS.values())


def _neutral(parts: Sequence[Part], at: int, is_young: bool) -> str | None:
    word, after = parts[at].word.replace("\u2019", "'"), word_at(parts, at + 1)
    if word in ("he", "she"):
        return "the person"
    if word == "her" and _ends_phrase(parts, at) and after not in ("back", "other"):
        return "them"
    if _is_sex_of_another(parts, at):
        return None  # It may describe a lion, and before a person it is dropped.
    if word in ("girl", "girls", "boy", "boys"):
        child, person = ("children", "people") if word.endswith("s") else ("child", "person")
        is_little = word.startswith("boy") or word_at(parts, at - 1) in _SMALL
        return child if is_little or is_young else person
    return english.NEUTRAL.get(word)


def _names_person(parts: Sequence[Part], at: int) -> bool:
    return is_person(parts[at]) and not (_is_in_a_name(parts, at) or _is_sex_of_another(parts, at))


def _is_in_a_name(parts: Sequence[Part], at: int) -> bool:
    """Whether this is the "Woman" of "Wonder Woman"."""
    return at > 0 and parts[at].text[0].isupper() and not _is_judging(parts[at - 1].word)


def _is_sex_of_another(parts: Sequence[Part], at: int) -> bool:
    """Whether this is the adjective of "a male lion", and not the noun of "a male holding a cup"."""
    after = word_at(parts, at + 1)
    is_noun = _ends_phrase(parts, at) or (after.endswith(("ing", "ed", "s")) and not is_person(parts[at + 1]))
    return parts[at].word in ("male", "female") and not is_noun


def _ends_phrase(parts: Sequence[Part], at: int) -> bool:
    after = word_at(parts, at + 1)
    return not after or parts[at].text[-1] in ",.;:!?" or after in english.LINKS | english.DETERMINERS


def _with_roles(parts: list[Part]) -> list[Part]:
    """Mark each word for a person, and the words that describe it."""
    for head, is_quoted in enumerate(_quoted(parts)):
        if is_quoted or not _names_person(parts, head):
            continue
        start = head
        while start and _may_modify(parts, start - 1):
            start -= 1
        start += start < head and parts[start].word == "and"
        # In "dogs follow people" and "to help people", the first of those words is a verb.
        before = word_at(parts, start - 1)
        may_be_verb = before in ("to", "and", "who") or (before and before not in _OPENERS)
        if may_be_verb and start < head and not _is_judging(parts[start].word):
            start += 1
        for at in range(start, head):
            parts[at] = parts[at] if parts[at].word == "and" else replace(parts[at], role=Role.MODIFIER)
        parts[head] = replace(parts[head], role=Role.NOUN)
    return parts


def _may_modify(parts: Sequence[Part], at: int) -> bool:
    part, before = parts[at], word_at(parts, at - 1)
    if _is_judging(part.word):  # But not in "a person in white, people around them".
        return not (part.text.endswith(",") and before == "in")
    if part.word == "and":
        return _is_judging(before) and word_at(parts, at - 2) != "in"
    if part.word in _OPENERS or part.role == Role.NOUN or not re.fullmatch(r"[\w-]*\w,?", part.text):
        return False
    if part.word.endswith("ing"):
        return before in english.DETERMINERS
    if part.text.endswith(","):
        return before in english.DETERMINERS and not _is_listed_noun(part.word)
    return not re.search("[^su]s$", part.word) or part.word == "tennis"


def _has_person_as_subject(parts: Sequence[Part], verb: int) -> bool:
    if word_at(parts, verb - 1) in ("who", "that"):
        return word_at(parts, verb - 1) == "who" or (verb > 1 and is_person(parts[verb - 2]))
    breaks = english.CLAUSE_OPENERS - english.DETERMINERS | {"and", "but", "there"}
    start = next((at + 1 for at in reversed(range(verb)) if parts[at].word in breaks), 0)
    end = next((at for at in range(start, verb) if parts[at].word in english.LINKS - {"of"}), verb)
    subject = (at for at in range(start, end) if not parts[at].word.endswith("'s"))
    return any(parts[at].word in english.PERSONAL or _names_person(parts, at) for at in subject)


def _judges(predicate: Sequence[Part]) -> bool:
    """Whether the words after "is" say what a person is like, and not what they do or where they are."""
    fillers = ("to", "be", "also", "not", "very", "quite", "all", "both")
    words = [each.word for each in predicate if each.word not in fillers]
    first, *rest = [each for each in words if not each.endswith("ly") or _is_judging(each)] or ["there"]
    if first in ("a", "an"):
        return _is_judging(" ".join(rest[:1]))
    is_plain = first in _OPENERS | english.SAID_OF_PEOPLE - {*_SMALL} | english.STATES
    return _is_judging(first) or not (is_plain or first.endswith(("ing", "ed")))


def _is_judging(word: str) -> bool:
    return not english.JUDGING.isdisjoint(word.split("-"))


def _is_listed_noun(word: str) -> bool:
    return (word in concepts_by_name() or word in english.FIELDS) and not _is_judging(word)


def _joins_dropped(parts: Sequence[Part], at: int, dropped: set[int]) -> bool:
    return at - 1 in dropped or (at + 1 in dropped and at > 0 and parts[at - 1].role == Role.MODIFIER)


def _with_articles(parts: list[Part]) -> list[Part]:
    """Make "a" or "an" fit each phrase for a person, whose first word may have changed."""
    for at, part in enumerate(parts[:-1]):
        head = head_of(parts, at + 1)
        if part.word in ("a", "an") and head is not None and is_person(parts[head]):
            parts[at] = part.reworded(article_for(parts[at + 1].word))
    return parts


def _quoted(parts: Sequence[Part]) -> list[bool]:
    marks = accumulate(each.text.count('"') for each in parts)
    return [count % 2 == 1 or '"' in part.text for part, count in zip(parts, marks, strict=True)]
