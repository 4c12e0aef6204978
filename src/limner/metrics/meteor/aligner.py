"""Find every way in which a candidate's words match a reference's, and choose the best alignment.

The best alignment has no overlaps and covers the most words, then has the fewest chunks, then the least
distance. The official aligner is a beam search, so equal scores need its width and its tie-breaks.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from limner.metrics.meteor.lexicon import Lexicon
from limner.metrics.meteor.paraphrases import Paraphrases, Span

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)

# A match holds its stage, its start and length in the candidate, and its length in the reference.
# Matches are plain tuples because millions are made.
Match = tuple[int, int, int, int]

_BEAM = 40
# A path's rank is one integer: words covered (negated), chunks and distance, most significant first.
_CHUNK = 1 << 32
_WORD = 1 << 56
_BY_RANK = itemgetter(0)


class Matcher:
    """Works out once, for a candidate, what each word and phrase of its references would match."""

    def __init__(
        self,
        words: Sequence[str],
        spans: Iterable[Span],
        their_words: set[str],
        their_phrases: set[int],
        lexicon: Lexicon,
        paraphrases: Paraphrases,
    ) -> None:
        self._by_word = _word_matches(words, their_words, lexicon)
        # A paraphrase may be listed in either direction, or both. The order settles the aligner's ties.
        self._from_theirs: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        self._from_ours: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        directions = (paraphrases.sources, self._from_theirs), (paraphrases.targets, self._from_ours)
        for start, length, phrase in spans:
            for table, found in directions:
                if partners := table.get(phrase):
                    for partner in partners.keys() & their_phrases:
                        found[partner].append((partners[partner], start, length))
        for entries in self._from_theirs.values():
            entries.sort()

    def count(self, words: Sequence[str], spans: Iterable[Span]) -> int:
        """Return how many `matches` there are, without making them."""
        tables = (self._from_theirs, self._from_ours)
        phrases = sum(len(table.get(phrase, ())) for _, _, phrase in spans for table in tables)
        return phrases + sum(len(self._by_word.get(word, ())) for word in words)

    def matches(self, words: Sequence[str], spans: Iterable[Span]) -> list[list[Match]]:
        """List, for each word of a reference, the matches that start at it."""
        matches = [self._by_word.get(word, []) for word in words]
        backward = []
        for place, their_length, phrase in spans:
            if phrase in self._from_theirs:
                entries = self._from_theirs[phrase]
                found = [(PARAPHRASE, start, length, their_length) for _, start, length in entries]
                matches[place] = matches[place] + found
            if phrase in self._from_ours:
                entries = self._from_ours[phrase]
                backward += [(start, length, entry, place, their_length) for entry, start, length in entries]
        for start, length, _, place, their_length in sorted(backward):
            matches[place] = [*matches[place], (PARAPHRASE, start, length, their_length)]
        return matches


def _word_matches(words: Sequence[str], their_words: set[str], lexicon: Lexicon) -> dict[str, list[Match]]:
    stems = list(map(lexicon.stem, words))
    synsets = list(map(lexicon.synsets, words))
    all_synsets = frozenset().union(*synsets)
    initials = {"'", *(stem[:1] for stem in stems)}
    by_word: dict[str, list[Match]] = {}
    for word in their_words:
        # Stemming is slow but keeps a word's first letter, so words with another initial can skip it.
        stem = lexicon.stem(word) if word[0] in initials else None
        related = lexicon.synsets(word)
        if stem in stems or not related.isdisjoint(all_synsets):
            found = by_word[word] = []
            for place, ours in enumerate(words):
                if ours == word:
                    found.append((EXACT, place, 1, 1))
                    continue
                if stems[place] == stem:
                    found.append((STEM, place, 1, 1))
                if not related.isdisjoint(synsets[place]):
                    found.append((SYNONYM, place, 1, 1))
            found.sort()
    return by_word


def align(matches: list[list[Match]]) -> list[tuple[int, Match]]:
    """Return the chosen matches with their places in the reference, in order."""
    forced = _uncontested(matches)
    # A path holds its rank, the candidate's used words as bits, the next free place in the reference,
    # the end of the open chunk in the candidate (or -1), and its matches as a linked list.
    paths: list[tuple[int, int, int, int, Any]] = [(0, 0, 0, -1, None)]
    last_open = -1  # This is the last place at which a path may have an open chunk.
    for place, here in enumerate(matches):
        if not here and place > last_open:
            continue
        options = []
        is_forced = place in forced
        for match in here:
            stage, start, length, their_length = match
            # The words of an inexact match count for half, rounded down on each side.
            gain = _WORD * (2 if stage == EXACT else length // 2 + their_length // 2)
            options.append((match, start, ((1 << length) - 1) << start, gain, abs(place - start)))
            last_open = max(last_open, place + their_length)
        extended = []
        for path in paths:
            rank, used, free, end, chosen = path
            if free > place:
                extended.append(path)
                continue
            for match, start, bits, gain, distance in options:
                if not used & bits:
                    cost = (_CHUNK if -1 != end != start else 0) - gain
                    if is_forced:
                        cost += distance
                    linked = (place, match, chosen)
                    extended.append((rank + cost, used | bits, place + match[3], start + match[2], linked))
                    rank += distance  # The official aligner also charges this to the later alternatives.
            if not is_forced:
                extended.append((rank if end == -1 else rank + _CHUNK, used, free, -1, chosen))
        extended.sort(key=_BY_RANK)
        paths = extended[:_BEAM]

    chosen = min(paths, key=lambda path: path[0] + _CHUNK * (path[3] != -1))[4]
    alignment = []
    while chosen:
        place, match, chosen = chosen
        alignment.append((place, match))
    return alignment[::-1]


def _uncontested(matches: list[list[Match]]) -> set[int]:
    """Return the places whose only match overlaps no other on either side. Such a match is always taken."""
    ours = theirs = ours_contested = theirs_contested = 0
    lone = []
    for place, here in enumerate(matches):
        for _, start, length, their_length in here:
            our_bits, their_bits = ((1 << length) - 1) << start, ((1 << their_length) - 1) << place
            ours_contested |= ours & our_bits
            theirs_contested |= theirs & their_bits
            ours |= our_bits
            theirs |= their_bits
        if len(here) == 1:
            lone.append((place, our_bits, their_bits))
    return {place for place, a, b in lone if not (a & ours_contested or b & theirs_contested)}
