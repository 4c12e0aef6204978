"""Finds the words of a caption that refer to a user's subject, and puts the subject's mention there."""

from collections.abc import Sequence
from dataclasses import replace

from limner.config import Subject
from limner.english.concepts import concepts_by_name
from limner.english.names import OPENERS
from limner.english.phrases import Part, split_parts, with_phrases, word_at
from limner.english.words import LINKS, NUMBERS, RELATIONS


def in_place_of_nouns(parts: Sequence[Part], subjects: Sequence[Subject], fixed: int) -> list[Part] | None:
    """Return None unless each subject has a noun phrase of its own, after the first `fixed` words."""
    parts, spans = with_phrases(parts), dict[range, Subject]()
    for subject in subjects:
        places = [at for at in range(fixed, len(parts)) if parts[at].word in subject.nouns]
        found = {span for at in places if (span := _noun_phrase(parts, at, subject)) and span.start >= fixed}
        # "A photo of Rex" cannot be held or worn, so such a mention only opens a sentence.
        must_open = not RELATIONS.isdisjoint(subject.mention.split())
        span = min(found, key=lambda each: each.start, default=None)
        if not span or (must_open and span.start) or any(set(span) & set(each) for each in spans):
            return None
        spans[span] = subject
    for span in sorted(spans, key=lambda each: -each.start):
        parts = _replaced(parts, span, spans[span].mention)
    return parts


def in_place_of_opening(parts: Sequence[Part], subjects: Sequence[Subject], length: int) -> list[Part] | None:
    """Replace the first `length` words, and any that the network went on to add to their last noun.

    A network that was made to open so may go on to name the subject again, as it sees it. That gives None.
    """
    parts = with_phrases(parts)
    end = _end_of_phrase(parts, min(length, len(parts)) - 1)
    if word_at(parts, end) == "and" or any(
        part.word in each.nouns for part in parts[end:] for each in subjects
    ):
        return None
    return _replaced(parts, range(end), " and ".join(each.mention for each in subjects))


def first_noun(parts: Sequence[Part]) -> str | None:
    """Return the concept that a caption opens with: "jar" in "a small wooden jar on a rock"."""
    opening = with_phrases(parts)
    end = next((at for at, part in enumerate(opening) if part.opens_phrase or part.word == "of"), len(parts))
    concept = concepts_by_name().get(word_at(parts, end - 1))
    return concept.name if concept and concept.kind in ("thing", "animal", "food", "plant") else None


def _noun_phrase(parts: Sequence[Part], noun: int, subject: Subject) -> range | None:
    """Return the places of "a brown and white dog" or "a pair of boots". In "a dog bowl", there are none."""
    start, end = noun, _end_of_phrase(parts, noun)
    while start and parts[start].word not in OPENERS and not _is_boundary(parts, start):
        start -= 1
    if [word_at(parts, start - each) for each in (3, 2, 1)] == ["a", "pair", "of"]:
        start -= 3
    if parts[start].word in NUMBERS or (start and parts[start].word not in OPENERS and start < noun):
        return None  # Without an article, the first word may be a verb.
    others = [each.word for each in parts[noun:end] if each.word not in subject.nouns]
    if start and any(each in concepts_by_name() for each in others):
        return None
    return range(start, end)


def _is_boundary(parts: Sequence[Part], at: int) -> bool:
    """Whether the word before `at` belongs to another noun phrase, or to none."""
    before = parts[at - 1]
    if before.word == "and":  # "brown and white", but not "a person and dog"
        concept = concepts_by_name().get(word_at(parts, at - 2))
        return bool(concept and concept.kind != "plant")  # Several colours are named for plants.
    return before.word in LINKS or before.opens_phrase


def _end_of_phrase(parts: Sequence[Part], noun: int) -> int:
    for at in range(noun + 1, len(parts)):
        word, is_after_stop = parts[at].word, parts[at - 1].text[-1] in ",.;"
        is_noun = word in concepts_by_name() or word_at(parts, at - 1) == "of"
        is_verb = word.endswith(("s", "ed")) and not is_noun
        if parts[at].opens_phrase or is_after_stop or is_verb or word in LINKS - {"of"}:
            return at
    return len(parts)


def _replaced(parts: Sequence[Part], span: range, mention: str) -> list[Part]:
    last = parts[span[-1]]
    mark = last.text[len(last.word) :]
    words = split_parts(mention if mention.endswith(mark) else mention + mark)
    return [
        *parts[: span.start],
        replace(words[0], gap=parts[span.start].gap),
        *words[1:],
        *parts[span.stop :],
    ]
