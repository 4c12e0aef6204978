"""Turn METEOR's alignments into statistics that can be summed, and those into the score."""

from collections.abc import Sequence
from itertools import chain
from operator import mul
from typing import Any

import numpy as np

from limner.environment import limit
from limner.errors import DataError
from limner.metrics.meteor.aligner import EXACT, Match, Matcher, align
from limner.metrics.meteor.lexicon import Lexicon, load_lexicon, normalize
from limner.metrics.meteor.paraphrases import Paraphrases

# These are the published parameters for English.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = (1.0, 0.6, 0.8, 0.6)

_ALWAYS_QUICK = 30  # A caption of no more words than this has few matches.

Words = tuple[str, ...]


def meteor_statistics(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """Return [items, 6] statistics, each against the item's best reference.

    They are the candidate's matched and total weight, the reference's matched and total weight, the number of
    chunks, and the number of matched words.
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
        if len(ours) > _ALWAYS_QUICK:
            _check_cost(sum(matcher.count(*each) for each in theirs), candidate)
        matched = [(each, matcher.matches(each, spans)) for each, spans in theirs]
        rows.append(_against_best(ours, matched, lexicon))
    return np.array(rows)


def _check_cost(matches: int, candidate: str) -> None:
    """The aligner weighs every match on each of 40 paths, and repeated words match in all combinations."""
    if matches > (most := limit("LIMNER_MAX_METEOR_MATCHES", 40_000)):
        raise DataError(
            f"the caption {candidate[:40] + '...'!r} repeats its references' words in {matches:,} ways, past "
            f"METEOR's limit of {most:,}; leave meteor out of --metrics, or raise LIMNER_MAX_METEOR_MATCHES"
        )


def meteor_from(statistics: np.ndarray) -> np.ndarray:
    """Compute METEOR from summed statistics [..., 6]."""
    with np.errstate(invalid="ignore", divide="ignore"):  # A caption without any match scores 0.
        return np.nan_to_num(_formula(*np.moveaxis(statistics, -1, 0)))


def _formula(matched: Any, total: Any, their_matched: Any, their_total: Any, chunks: Any, words: Any) -> Any:
    mean = 1 / ((1 - _ALPHA) / (matched / total) + _ALPHA / (their_matched / their_total))
    return mean * (1 - _GAMMA * (chunks / words) ** _BETA)


def _against_best(
    ours: Words, references: list[tuple[Words, list[list[Match]]]], lexicon: Lexicon
) -> tuple[float, ...]:
    """Return the best reference's statistics. Aligning is slow, so references that cannot win are skipped."""
    our_weights = _weigh(ours, lexicon)
    weights = [_weigh(words, lexicon) for words, _ in references]
    ceilings = [_ceiling(our_weights, weights[i], matches) for i, (_, matches) in enumerate(references)]
    best: tuple[float, int, tuple[float, ...]] = (-1.0, 0, ())
    for index in sorted(range(len(references)), key=ceilings.__getitem__, reverse=True):
        if ceilings[index] + 1e-9 < best[0]:
            break
        row = _statistics(our_weights, weights[index], _alignment(ours, *references[index]))
        best = max(best, (_formula(*row) if row[-1] else 0.0, -index, row))  # The first reference wins a tie.
    return best[2]


def _ceiling(our_weights: list[float], their_weights: list[float], matches: list[list[Match]]) -> float:
    """Bound the score from above, by assuming that every word that can match does, in the fewest chunks."""
    ours, theirs = [0.0] * len(our_weights), [0.0] * len(their_weights)
    for place, here in enumerate(matches):
        for stage, start, length, their_length in here:
            weight = _STAGE_WEIGHTS[stage]
            for word in range(start, start + length):
                if ours[word] < weight:
                    ours[word] = weight
            for word in range(place, place + their_length):
                if theirs[word] < weight:
                    theirs[word] = weight
    runs = sum(max(map(len, bytes(map(bool, each)).split(b"\0"))) for each in (ours, theirs))
    if not runs:
        return 0.0
    matched, their_matched = sum(map(mul, ours, our_weights)), sum(map(mul, theirs, their_weights))
    chunks = int(runs < len(ours) + len(theirs))
    return _formula(matched, sum(our_weights), their_matched, sum(their_weights), chunks, runs / 2)


def _alignment(ours: Words, theirs: Words, matches: list[list[Match]]) -> list[tuple[int, Match]]:
    if ours == theirs:
        matches = [[match for match in here if match[0] == EXACT] for here in matches]
    return align(matches)


def _weigh(words: Words, lexicon: Lexicon) -> list[float]:
    return [1 - _DELTA if word in lexicon.function_words else _DELTA for word in words]


def _statistics(
    our_weights: list[float], their_weights: list[float], alignment: list[tuple[int, Match]]
) -> tuple[float, ...]:
    matched = their_matched = 0.0
    chunks = words = 0
    end = their_end = -1
    for place, (stage, start, length, their_length) in alignment:
        chunks += start != end or place != their_end
        end, their_end = start + length, place + their_length
        matched += _STAGE_WEIGHTS[stage] * sum(our_weights[start:end])
        their_matched += _STAGE_WEIGHTS[stage] * sum(their_weights[place:their_end])
        words += length + their_length
    if chunks == 1 and words == len(our_weights) + len(their_weights):  # A full match has no penalty.
        chunks = 0
    return matched, sum(our_weights), their_matched, sum(their_weights), chunks, words / 2
