"""Every way in which words of a candidate could match words of a reference."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from limner.metrics.meteor.lexicon import Lexicon
from limner.metrics.meteor.paraphrases import Paraphrases, Span

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)

# The stage, the start and length in the candidate, and the length in the reference. These are plain
# tuples because millions are made.
Match = tuple[int, int, int, int]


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
        for start, length, phrase in spans:
            for table, found in (
                (paraphrases.sources, self._from_theirs),
                (paraphrases.targets, self._from_ours),
            ):
                if partners := table.get(phrase):
                    for partner in partners.keys() & their_phrases:
                        found[partner].append((partners[partner], start, length))
        for entries in self._from_theirs.values():
            entries.sort()

    def matches(self, words: Sequence[str], spans: Iterable[Span]) -> list[list[Match]]:
        """For each word of a reference, the matches that start at it."""
        matches = [self._by_word.get(word, []) for word in words]
        backward = []
        for place, their_length, phrase in spans:
            if phrase in self._from_theirs:
                found = [
                    (PARAPHRASE, start, length, their_length)
                    for _, start, length in self._from_theirs[phrase]
                ]
                matches[place] = matches[place] + found
            if phrase in self._from_ours:
                backward += [
                    (start, length, entry, place, their_length)
                    for entry, start, length in self._from_ours[phrase]
                ]
        for start, length, _, place, their_length in sorted(backward):
            matches[place] = [*matches[place], (PARAPHRASE, start, length, their_length)]
        return matches


def _word_matches(words: Sequence[str], their_words: set[str], lexicon: Lexicon) -> dict[str, list[Match]]:
    stems, synsets = list(map(lexicon.stem, words)), list(map(lexicon.synsets, words))
    all_synsets = frozenset().union(*synsets)
    initials = {"'", *(stem[:1] for stem in stems)}
    by_word: dict[str, list[Match]] = {}
    for word in their_words:
        # Stemming is slow, and keeps a word's first letter.
        stem, related = lexicon.stem(word) if word[0] in initials else None, lexicon.synsets(word)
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
