"""The one beam search. It is plain NumPy, so that any runtime can drive it."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from limner.config import END, PAD, START, Decoding


class Stepper(Protocol):
    """A network that has encoded a batch of items and keeps a cache of their words."""

    def advance(self, tokens: np.ndarray, parents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Extend beam `parents[i, b]` of item i by `tokens[i, b]`. The first call has one beam an item.

        Returns the log probabilities and the ids of the likeliest next tokens, each
        [items, beams, count], or narrower if the vocabulary is.
        """
        ...


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]  # without the start token; with the end token if it was reached
    log_probability: float

    @property
    def confidence(self) -> float:
        """The geometric mean of the tokens' probabilities."""
        return math.exp(self.log_probability / len(self.tokens))


def beam_search(stepper: Stepper, items: int, decoding: Decoding) -> list[Hypothesis]:
    """Each item's best finished caption or, if no beam ends, its best unfinished one."""
    rows = np.arange(items)[:, None]
    tokens, parents = np.full((items, 1), START), np.zeros((items, 1), dtype=np.int64)
    history = np.zeros((items, 1, 0), dtype=np.int64)
    scores = np.zeros((items, 1))  # -inf marks a beam that is no longer alive
    best: dict[int, Hypothesis] = {}
    best_rank = np.full(items, -np.inf)
    longest = decoding.max_tokens + 1  # the end token is not counted against the limit

    for length in range(1, longest + 1):
        forbidden = [PAD, START] if length > 1 else [PAD, START, END]  # a caption is never empty
        log_probabilities, candidates = stepper.advance(tokens, parents, decoding.beam + len(forbidden))
        totals = np.where(np.isin(candidates, forbidden), -np.inf, scores[..., None] + log_probabilities)
        totals, choices = totals.reshape(items, -1), candidates.shape[-1]
        chosen = np.argsort(-totals, axis=1, kind="stable")[:, : decoding.beam]
        unfinished = history, scores
        parents, tokens = chosen // choices, candidates.reshape(items, -1)[rows, chosen]
        history = np.concatenate([history[rows, parents], tokens[..., None]], axis=2)
        scores = totals[rows, chosen]

        for item, beam in np.argwhere(tokens == END):
            rank = scores[item, beam] / length**decoding.length_penalty
            if rank > best_rank[item]:
                best_rank[item] = rank
                best[item] = Hypothesis(tuple(history[item, beam].tolist()), float(scores[item, beam]))
        scores[tokens == END] = -np.inf
        # Log probabilities only fall, so this is the highest rank that a living beam can still reach.
        if (scores.max(axis=1) / longest**decoding.length_penalty <= best_rank).all():
            break

    history, scores = unfinished  # as they stood before the last step, which may only add the end token
    return [
        best.get(item) or Hypothesis(tuple(history[item, 0].tolist()), float(scores[item, 0]))
        for item in range(items)
    ]
