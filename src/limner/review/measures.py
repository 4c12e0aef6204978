"""The numbers by which the reviewer knows a word and a caption. Stored weights depend on their order."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from limner.concepts.evidence import Evidence
from limner.drafts import Draft
from limner.english.concepts import Concept, lineage, named_concepts
from limner.english.phrases import claims_something
from limner.english.words import NEUTRAL, Role
from limner.review.candidates import Cut

_WRITTEN = ("default", "long", "style")
_SOURCES = (*_WRITTEN, "abridged", "name")
_LEAST_SCORE = -8.0


class Measures(NamedTuple):
    """The words of all drafts lie in one list, in which each caption has a start and an end."""

    words: list[str]
    of_words: Any
    starts: Any
    ends: Any
    of_captions: Any


def measure(drafts: Sequence[Draft], cuts: Sequence[Cut], evidence: Evidence) -> Measures:
    words = [[part.word for part in draft.parts] for draft in drafts]
    written = [own for own, draft in zip(words, drafts, strict=True) if draft.source in _WRITTEN]
    concepts = list(map(named_concepts, words))
    agreement = _Agreement(drafts)
    wanted = [(_stem(term), chance) for term, chance in evidence.expected.items() if _may_be_said(term)]
    of_use = cache(partial(_of_use, agreement, evidence))  # Drafts share most of their words.
    rows = [row for each in zip(drafts, concepts, strict=True) for row in _of_words(*each, of_use, evidence)]
    offsets = np.cumsum([0, *map(len, words)])
    starts = offsets[[each.place for each in cuts]]
    return Measures(
        [NEUTRAL.get(word, word) for each in words for word in each],
        np.array(rows, np.float32),
        starts,
        starts + [each.length for each in cuts],
        np.array(
            [_of_caption(each, written, concepts[each.place], wanted, evidence) for each in cuts], np.float32
        ),
    )


class _Agreement:
    """Counts the drafts that have each word."""

    def __init__(self, drafts: Sequence[Draft]) -> None:
        written = [each for each in drafts if each.source in _WRITTEN]
        self._drafts = Counter(each.source for each in written)
        self._uses = Counter(
            (each.source, stem) for each in written for stem in {_stem(part.word) for part in each.parts}
        )

    def of(self, stem: str) -> list[float]:
        """Return, for each style, the share of its drafts that have the word, and the share that lack it."""
        shares = []
        for source in _WRITTEN:
            uses, drafts = self._uses[source, stem], self._drafts[source]
            shares += [uses / (drafts + 1), (drafts - uses) / (drafts + 1)]
        return shares


def _of_words(
    draft: Draft, concepts: Sequence[Concept | None], of_use: Callable[..., list[float]], evidence: Evidence
) -> list[list[float]]:
    rows: list[list[float]] = []
    said: set[str] = set()
    before, phrase = "", 0
    source = [draft.source == each for each in _SOURCES]
    for part, concept in zip(draft.parts, concepts, strict=True):
        word, stem = part.word, _stem(part.word)
        is_claim = claims_something(word)
        role = evidence.probe.role(word) if evidence.probe else Role.OTHER
        phrase += part.opens_phrase
        score = max(sum(part.scores), _LEAST_SCORE)
        row = [
            1,
            is_claim,
            score / 2,
            math.exp(score),
            bool(part.scores),
            stem in said,
            part.opens_phrase,
            not phrase,
        ]
        row += [role == Role.NOUN, role == Role.MODIFIER, word.endswith("ing"), word.endswith("s"), *source]
        rows.append(row + of_use(before, word, concept))
        said.add(stem if is_claim else "")
        before = word
    return rows


def _of_use(
    agreement: _Agreement, evidence: Evidence, before: str, word: str, concept: Concept | None
) -> list[float]:
    is_claim = claims_something(word)
    row = [*evidence.of_term(word), *evidence.of_term(f"{before}+{word}"), *evidence.of_concept(concept)]
    return row + [each * is_claim for each in agreement.of(_stem(word))]


def _of_caption(
    cut: Cut,
    written: Sequence[Sequence[str]],
    concepts: Sequence[Concept | None],
    wanted: Sequence[tuple[str, float]],
    evidence: Evidence,
) -> list[float]:
    parts = cut.draft.parts[: cut.length]
    own = [each.word for each in parts]
    stems, named = set(map(_stem, own)), {each for each in concepts[: cut.length] if each}
    claims = [_stem(each) for each in own if claims_something(each)]
    scores = [max(sum(part.scores), _LEAST_SCORE) for part in parts]
    # What the probe expects, and what the concepts do, shows whether the caption leaves out the main thing.
    expected = [(chance, stem in stems) for stem, chance in wanted]
    unsaid = [chance for chance, is_said in expected if not is_said]
    best = list(evidence.shares.items())[:8]
    return [
        1,
        len(own) / 8,
        math.log(len(own)),
        len(claims) / 4,
        sum(part.opens_phrase for part in parts) / 2,
        cut.length == len(cut.draft.parts),
        cut.draft.is_phrased,
        *(cut.draft.source == each for each in _SOURCES),
        sum(scores) / 6,
        sum(scores) / len(scores),
        min(scores) / 2,
        len(claims) - len(set(claims)),
        sum(each[: cut.length] == own for each in written) / (len(written) + 1),
        math.log(len(written) + 1),
        sum(chance for chance, is_said in expected if is_said) / 2,
        sum(unsaid[:5]) / 2,
        max(unsaid, default=0),
        sum(share for concept, share in best if concept in named),
        sum(share for concept, share in best if not named.isdisjoint(lineage(concept))),
        sum(share for concept, share in best if _stem(concept.name.rpartition(" ")[2]) in stems),
        *evidence.of_picture,
    ]


def _may_be_said(term: str) -> bool:
    return "+" not in term and claims_something(term) and term not in NEUTRAL


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    return NEUTRAL.get(word, word).removesuffix("s")
