"""The one search, by beam or by sampling. It is plain NumPy, so that any runtime can drive it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np

from limner.config import END, PAD, START, Decoding

_SAMPLED_FROM = 50  # the likeliest tokens; the tail of a small model is mostly noise
_SPARE_CANDIDATES = 24  # for each beam, in case a rule refuses its likeliest


class Stepper(Protocol):
    """A network that has encoded a batch of items and keeps a cache of their words."""

    items: int

    def advance(self, tokens: np.ndarray, parents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Extend beam `parents[i, b]` of item i by `tokens[i, b]`. The first call has one beam an item.

        Returns log probabilities and token ids, each [items, beams, 1 + count]: the end token, then the
        likeliest others. They are narrower if the vocabulary is.
        """
        ...


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]  # after the opening; with the end token if it was reached
    log_probability: float

    @property
    def confidence(self) -> float:
        """The geometric mean of the tokens' probabilities."""
        return math.exp(self.log_probability / len(self.tokens))


@dataclass(frozen=True)
class Steering:
    """What a caller asks of one search, in tokens."""

    count: int = 1  # captions for each item
    opening: tuple[int, ...] = (START,)  # a start token, then any words to continue
    reserved: tuple[int, ...] = (PAD, START)  # never written
    allows: Callable[[list[int]], bool] | None = None  # asked of each extension of the opening
    may_end_early: bool = False  # every ending counts, even one too unlikely to be among the beams
    seeds: Sequence[int] | None = None  # one for each item, to sample instead of searching
    temperature: float = 1.0


def search(stepper: Stepper, decoding: Decoding, steering: Steering) -> list[list[Hypothesis]]:
    """Each item's finished captions, best first; if none ends, its best unfinished one, if there is one."""
    return _Search(stepper, decoding, steering).run()


class _Search:
    def __init__(self, stepper: Stepper, decoding: Decoding, steering: Steering) -> None:
        self.stepper, self.decoding, self.steering = stepper, decoding, steering
        self.dice = [np.random.default_rng(seed) for seed in steering.seeds or ()]
        self.width = steering.count if self.dice else max(decoding.beam, steering.count)
        self.longest = decoding.max_tokens + 1  # the end token is not counted against the limit
        self.history = np.zeros((stepper.items, 1, 0), dtype=np.int64)
        self.scores = np.zeros((stepper.items, 1))  # -inf marks a beam that is no longer alive
        self.finished: list[list[Hypothesis]] = [[] for _ in range(stepper.items)]
        self.unfinished: dict[int, Hypothesis] = {}
        self.rank_to_beat = np.full(stepper.items, -np.inf)

    def run(self) -> list[list[Hypothesis]]:
        parents = np.zeros((self.stepper.items, 1), dtype=np.int64)
        for token in self.steering.opening[:-1]:
            self.stepper.advance(np.full_like(parents, token), parents, 1)
        tokens = np.full_like(parents, self.steering.opening[-1])
        for length in range(1, self.longest + 1):
            tokens, parents = self._extend(tokens, parents, length)
            # Log probabilities only fall, so this is the highest rank that a living beam can still reach.
            reach = self.scores.max(axis=1) / self.longest**self.decoding.length_penalty
            self.scores[reach <= self.rank_to_beat] = -np.inf
            if np.isneginf(self.scores).all():
                break
        return [
            found or ([self.unfinished[item]] if item in self.unfinished else [])
            for item, found in enumerate(self.finished)
        ]

    def _extend(self, tokens: np.ndarray, parents: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        totals, candidates = self._candidates(tokens, parents, length)  # each [items, beams, choices]
        chosen = self._draw(totals, candidates) if self.dice else self._best(totals, candidates)
        rows, (parents, choice) = np.arange(len(totals))[:, None], np.divmod(chosen, totals.shape[2])
        tokens = candidates[rows, parents, choice]
        scores = np.where(chosen < 0, -np.inf, totals[rows, parents, choice])

        if self.steering.may_end_early and not self.dice:
            living = np.argwhere(totals[..., 0] > -np.inf).tolist()
            endings = [(item, beam) for item, beam in living if self._allows(item, beam, END)]
        else:
            ended = np.argwhere((tokens == END) & (scores > -np.inf))
            endings = [(item, parents[item, beam]) for item, beam in ended]
        for item, beam in endings:
            self._finish(
                item, Hypothesis((*self.history[item, beam].tolist(), END), totals[item, beam, 0].item())
            )

        scores[(tokens == END) | (length == self.longest)] = -np.inf
        for item in np.flatnonzero(
            (self.scores.max(axis=1) > -np.inf) & (scores.max(axis=1) == -np.inf)
        ).tolist():
            if length > 1:
                beam = self.scores[item].argmax()
                self.unfinished[item] = Hypothesis(
                    tuple(self.history[item, beam].tolist()), self.scores[item, beam].item()
                )
        self.history = np.concatenate([self.history[rows, parents], tokens[..., None]], axis=2)
        self.scores = scores
        return tokens, parents.clip(min=0)

    def _candidates(
        self, tokens: np.ndarray, parents: np.ndarray, length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        steering = self.steering
        is_empty = length == len(steering.opening) == 1  # a caption never is
        forbidden = [*steering.reserved, END] if is_empty else steering.reserved
        count = _SAMPLED_FROM if self.dice else self.width + (_SPARE_CANDIDATES if steering.allows else 0)
        log_probabilities, candidates = self.stepper.advance(tokens, parents, count + len(steering.reserved))
        totals = self.scores[..., None] + log_probabilities
        return np.where(np.isin(candidates, forbidden), -np.inf, totals), candidates

    def _best(self, totals: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Each item's best extensions, as places in its [beams, choices]; -1 where too few are allowed."""
        order = np.argsort(-totals.reshape(len(totals), -1), axis=1, kind="stable")
        if self.steering.allows is None:
            return order[:, : self.width]
        chosen = np.full((len(totals), self.width), -1)
        for item in np.flatnonzero(self.scores.max(axis=1) > -np.inf).tolist():
            allowed = self._first_allowed(item, order[item], totals, candidates, self.width)
            chosen[item, : len(allowed)] = allowed
        return chosen

    def _draw(self, totals: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Each beam's own extension, by the Gumbel-max trick."""
        _, beams, choices = totals.shape
        chosen = np.full((len(totals), self.width), -1)
        for item, dice in enumerate(self.dice):
            for sample, noise in enumerate(dice.gumbel(size=(self.width, choices))):
                beam = sample % beams  # all samples grow from the one opening
                order = np.argsort(-totals[item, beam] / self.steering.temperature - noise) + beam * choices
                chosen[item, sample] = (self._first_allowed(item, order, totals, candidates, 1) or [-1])[0]
        return chosen

    def _first_allowed(
        self, item: int, order: np.ndarray, totals: np.ndarray, candidates: np.ndarray, count: int
    ) -> list[int]:
        possible, tokens = order[totals[item].ravel()[order] > -np.inf], candidates[item].ravel()
        allowed = (at for at in possible if self._allows(item, at // totals.shape[2], int(tokens[at])))
        return list(islice(allowed, count))

    def _allows(self, item: int, beam: int, token: int) -> bool:
        return self.steering.allows is None or self.steering.allows(
            [*self.history[item, beam].tolist(), token]
        )

    def _finish(self, item: int, hypothesis: Hypothesis) -> None:
        found = sorted([*self.finished[item], hypothesis], key=self._rank, reverse=True)[
            : self.steering.count
        ]
        self.finished[item] = found
        if len(found) == self.steering.count:
            self.rank_to_beat[item] = self._rank(found[-1])

    def _rank(self, hypothesis: Hypothesis) -> float:
        return hypothesis.log_probability / len(hypothesis.tokens) ** self.decoding.length_penalty
