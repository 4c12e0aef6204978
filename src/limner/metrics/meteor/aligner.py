"""Choose matches that do not overlap: most words covered, then fewest chunks, then least distance.

The official aligner is a beam search, not an exact one, so equal scores need its width and its tie-breaks.
"""

from operator import itemgetter
from typing import Any

from limner.metrics.meteor.matcher import EXACT, Match

_BEAM = 40
# A path's rank is one integer: words covered (negated), chunks and distance, most significant first.
_CHUNK = 1 << 32
_WORD = 1 << 56

_BY_RANK = itemgetter(0)


def align(matches: list[list[Match]]) -> list[tuple[int, Match]]:
    """The chosen matches with their places in the reference, in order."""
    forced = _uncontested(matches)
    # Rank; the candidate's used words as bits; the next free place in the reference; where the open
    # chunk ends in the candidate, or -1; the matches so far as a linked list.
    paths: list[tuple[int, int, int, int, Any]] = [(0, 0, 0, -1, None)]
    last_open = -1  # the last place at which a path may have a chunk open
    for place, here in enumerate(matches):
        if not here and place > last_open:
            continue
        options, is_forced = [], place in forced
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
                    extended.append(
                        (rank + cost, used | bits, place + match[3], start + match[2], (place, match, chosen))
                    )
                    rank += distance  # the official aligner charges it to the alternatives that follow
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
    """The places whose only match shares no word, on either side, with another. It is always taken."""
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
