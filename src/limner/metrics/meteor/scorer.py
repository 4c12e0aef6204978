"""From alignments to statistics that add up, and from those to the score."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from limner.metrics.meteor.aligner import align
from limner.metrics.meteor.lexicon import Lexicon, load_lexicon
from limner.metrics.meteor.matcher import EXACT, Match, Matcher
from limner.metrics.meteor.normalizer import normalize
from limner.metrics.meteor.paraphrases import Paraphrases

# The published parameters for English.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = (1.0, 0.6, 0.8, 0.6)

Words = tuple[str, ...]


def meteor_statistics(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """[items, 6], each against its best reference.

    Matched and total weight of the candidate, the same of the reference, chunks, and matched words.
    """
    lexicon = load_lexicon()
    numbers = {text: number for number, text in enumerate(dict.fromkeys(chain(candidates, *references)))}
    sentences = [normalize(text, lexicon) for text in numbers]
    paraphrases = Paraphrases(sentences)
    rows = []
    for candidate, texts in zip(candidates, references, strict=True):
        ours = sentences[numbers[candidate]]
        theirs = [(sentences[numbers[text]], paraphrases.spans(numbers[text])) for text in texts]
        words = set().union(*(words for words, _ in theirs))
        phrases = {span[2] for _, spans in theirs for span in spans}
        matcher = Matcher(ours, paraphrases.spans(numbers[candidate]), words, phrases, lexicon, paraphrases)
        rows += [
            _statistics(ours, each, _alignment(ours, each, matcher.matches(each, spans)), lexicon)
            for each, spans in theirs
        ]

    statistics, counts = np.array(rows), np.array([len(texts) for texts in references])
    best_first = np.lexsort((-meteor_from(statistics), np.repeat(np.arange(len(counts)), counts)))
    return statistics[best_first[np.cumsum(counts) - counts]]


def meteor_from(statistics: np.ndarray) -> np.ndarray:
    """METEOR from summed statistics [..., 6]."""
    matched, total, their_matched, their_total, chunks, words = np.moveaxis(statistics, -1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):  # no match at all scores 0
        mean = 1 / ((1 - _ALPHA) / (matched / total) + _ALPHA / (their_matched / their_total))
        return np.nan_to_num(mean * (1 - _GAMMA * (chunks / words) ** _BETA))


def _alignment(ours: Words, theirs: Words, matches: list[list[Match]]) -> list[tuple[int, Match]]:
    if ours == theirs:
        matches = [[match for match in here if match[0] == EXACT] for here in matches]
    return align(matches)


def _statistics(
    ours: Words, theirs: Words, alignment: list[tuple[int, Match]], lexicon: Lexicon
) -> tuple[float, ...]:
    our_weights, their_weights = (
        [1 - _DELTA if word in lexicon.function_words else _DELTA for word in words]
        for words in (ours, theirs)
    )
    matched = their_matched = 0.0
    chunks = words = 0
    end = their_end = -1
    for place, (stage, start, length, their_length) in alignment:
        chunks += start != end or place != their_end
        end, their_end = start + length, place + their_length
        matched += _STAGE_WEIGHTS[stage] * sum(our_weights[start:end])
        their_matched += _STAGE_WEIGHTS[stage] * sum(their_weights[place:their_end])
        words += length + their_length
    if chunks == 1 and words == len(ours) + len(theirs):  # a whole match is not fragmented
        chunks = 0
    return matched, sum(our_weights), their_matched, sum(their_weights), chunks, words / 2
