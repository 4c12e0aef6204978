"""Beam search and sampling. They are plain NumPy, so that they work with any runtime."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np

from limner.config import END, PAD, START, Decoding

_SAMPLED_FROM = 50  # Only the likeliest tokens are drawn, because the tail of a small model is mostly noise.
_GROUP_SIZE = 12
_SPARE_CANDIDATES = 24  # Each beam looks at this many more tokens, in case a rule refuses its likeliest.


class Stepper(Protocol):
    """A network that has encoded a batch of items, and remembers the words that it has been given."""

    items: int

    def advance(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Extend beam `parents[i, b]` of item i by `tokens[i, b]`. The first call has one beam an item.

        Returns the log probability of every next token, as [items, beams, vocabulary].
        """
        ...


@dataclass(frozen=True)
class Hypothesis:
    """The tokens that a search wrote after the opening, with the end token if it was reached."""

    tokens: tuple[int, ...]
    log_probabilities: tuple[float, ...]  # one for each token

    @property
    def log_probability(self) -> float:
        return sum(self.log_probabilities)

    @property
    def confidence(self) -> float:
        """The geometric mean of the tokens' probabilities."""
        return math.exp(self.log_probability / len(self.tokens))


@dataclass(frozen=True)
class Steering:
    """What a caller asks of one search, in tokens.

    Attributes:
        count: How many captions to find for each item.
        opening: A start token, followed by any words to continue.
        reserved: Tokens that are never written.
        starts: A start token for each item, in place of the opening's.
        allows: Says whether, for the item with the given number, the given tokens may follow the opening.
        may_end_early: Count every ending, even one that is too unlikely to be among the beams.
        seeds: A seed for each item, to sample instead of searching.
        temperature: Divides the log probabilities when sampling.
        lookahead: Give up on beams that could outrank the finished captions only by growing more than this.
        stop: A token and a length. From that length on, the token ends the caption.
    """

    count: int = 1
    opening: tuple[int, ...] = (START,)
    reserved: tuple[int, ...] = (PAD, START)
    starts: Sequence[int] | None = None
    allows: Callable[[int, list[int]], bool] | None = None
    may_end_early: bool = False
    seeds: Sequence[int] | None = None
    temperature: float = 1.0
    lookahead: int | None = None
    stop: tuple[int, int] | None = None


def search(stepper: Stepper, decoding: Decoding, steering: Steering) -> list[list[Hypothesis]]:
    """Return each item's finished captions, best first, or else its best unfinished one, if it has one."""
    return _Search(stepper, decoding, steering).run()


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the largest values along the last axis, largest first.

    Sorting a whole vocabulary would take as long as the network does. So it is dealt into groups, and only
    the groups with the largest maxima are sorted, since no other can hold one of the largest values.
    """
    size = values.shape[-1]
    groups = -(-size // _GROUP_SIZE)
    padded = np.full((values.size // size, _GROUP_SIZE * groups), np.nan, values.dtype)  # NaN sorts last.
    padded[:, :size] = values.reshape(-1, size)
    maxima = np.fmax.reduce(padded.reshape(-1, _GROUP_SIZE, groups), axis=1)
    best_groups = np.argsort(-maxima)[:, :count]
    members = (best_groups[..., None] + groups * np.arange(_GROUP_SIZE)).reshape(len(padded), -1)
    rows = np.arange(len(padded))[:, None]
    order = np.argsort(-padded[rows, members])[:, : min(count, size)]
    # If the values are NaN too, as from a network that has diverged, the padding can be among the largest.
    return members[rows, order].clip(max=size - 1).reshape(*values.shape[:-1], -1)


class _Search:
    def __init__(self, stepper: Stepper, decoding: Decoding, steering: Steering) -> None:
        self.stepper, self.decoding, self.steering = stepper, decoding, steering
        self.generators = [np.random.default_rng(seed) for seed in steering.seeds or ()]
        self.width = steering.count if self.generators else max(decoding.beam, steering.count)
        self.longest = decoding.max_tokens + 1  # The end token does not count against the limit.
        # Each beam's tokens and their log probabilities, as [items, beams, length].
        self.history = np.zeros((stepper.items, 1, 0), dtype=np.int64)
        self.token_scores = np.zeros((stepper.items, 1, 0))
        self.scores = np.zeros((stepper.items, 1))  # A beam that is no longer alive has -inf.
        self.finished: list[list[Hypothesis]] = [[] for _ in range(stepper.items)]
        self.unfinished: list[list[Hypothesis]] = [[] for _ in range(stepper.items)]
        self.rank_to_beat = np.full(stepper.items, -np.inf)

    def run(self) -> list[list[Hypothesis]]:
        parents = np.zeros((self.stepper.items, 1), dtype=np.int64)
        opening = [np.full_like(parents, token) for token in self.steering.opening]
        if self.steering.starts is not None:
            opening[0][:, 0] = self.steering.starts
        for tokens in opening[:-1]:
            self.stepper.advance(tokens, parents)
        tokens = opening[-1]
        for length in range(1, self.longest + 1):
            tokens, parents = self._extend(self.stepper.advance(tokens, parents), length)
            # Log probabilities only fall, so this is the highest rank that a living beam can still reach.
            longest = min(self.longest, length + (self.steering.lookahead or self.longest))
            reach = self.scores.max(axis=1) / longest**self.decoding.length_penalty
            self.scores[reach <= self.rank_to_beat] = -np.inf
            if np.isneginf(self.scores).all():
                break
        return [found or fallback for found, fallback in zip(self.finished, self.unfinished, strict=True)]

    def _extend(self, distribution: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Grow the beams by one token. Returns the new tokens, and the beams that they extend."""
        if (stop := self.steering.stop) and length >= stop[1]:
            distribution[..., END] = np.logaddexp(distribution[..., END], distribution[..., stop[0]])
            distribution[..., stop[0]] = -np.inf
        candidates, token_scores = self._candidates(distribution, length)  # each [items, beams, choices]
        totals = self.scores[..., None] + token_scores
        chosen = self._draw(totals, candidates) if self.generators else self._best(totals, candidates)
        parents, choices = np.divmod(chosen, totals.shape[2])
        rows = np.arange(len(totals))[:, None]
        tokens = candidates[rows, parents, choices]
        scores = np.where(chosen < 0, -np.inf, totals[rows, parents, choices])

        if self.steering.may_end_early and not self.generators:
            living = np.argwhere(totals[..., 0] > -np.inf).tolist()
            endings = [(item, beam) for item, beam in living if self._allows(item, beam, END)]
        else:
            ended = np.argwhere((tokens == END) & (scores > -np.inf))
            endings = [(item, parents[item, beam]) for item, beam in ended]
        for item, beam in endings:
            self._finish(item, beam, token_scores[item, beam, 0].item())

        scores[(tokens == END) | (length == self.longest)] = -np.inf
        just_died = (self.scores.max(axis=1) > -np.inf) & (scores.max(axis=1) == -np.inf)
        for item in np.flatnonzero(just_died).tolist() if length > 1 else ():
            self.unfinished[item] = [self._hypothesis(item, self.scores[item].argmax())]
        self.history = np.dstack([self.history[rows, parents], tokens])
        self.token_scores = np.dstack(
            [self.token_scores[rows, parents], token_scores[rows, parents, choices]]
        )
        self.scores = scores
        return tokens, parents.clip(min=0)

    def _candidates(self, distribution: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each beam's tokens that are worth a look, and their log probabilities.

        The end token comes first, and the others follow from the likeliest down.
        """
        steering = self.steering
        count = _SAMPLED_FROM if self.generators else self.width + _SPARE_CANDIDATES * bool(steering.allows)
        count += len(steering.reserved)
        end_first = distribution.copy()
        end_first[..., END] = np.inf
        candidates = _largest(end_first, count + 1)
        would_be_empty = length == len(steering.opening) == 1
        is_forbidden = (candidates[..., None] == steering.reserved).any(axis=-1)
        is_forbidden[..., 0] = would_be_empty
        return candidates, np.where(is_forbidden, -np.inf, np.take_along_axis(distribution, candidates, 2))

    def _best(self, totals: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return each item's best extensions as flat indices into [beams, choices], padded with -1."""
        order = np.argsort(-totals.reshape(len(totals), -1), axis=1, kind="stable")
        if self.steering.allows is None:
            return order[:, : self.width]
        chosen = np.full((len(totals), self.width), -1)
        for item in np.flatnonzero(self.scores.max(axis=1) > -np.inf).tolist():
            allowed = self._first_allowed(item, order[item], totals, candidates, self.width)
            chosen[item, : len(allowed)] = allowed
        return chosen

    def _draw(self, totals: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Like `_best`, but draw one extension for each beam, by the Gumbel-max trick."""
        _, beams, choices = totals.shape
        chosen = np.full((len(totals), self.width), -1)
        for item, generator in enumerate(self.generators):
            for sample, noise in enumerate(generator.gumbel(size=(self.width, choices))):
                beam = sample % beams  # At the first step there is one beam, from which all samples grow.
                order = np.argsort(-totals[item, beam] / self.steering.temperature - noise) + beam * choices
                chosen[item, sample] = (self._first_allowed(item, order, totals, candidates, 1) or [-1])[0]
        return chosen

    def _first_allowed(
        self, item: int, order: np.ndarray, totals: np.ndarray, candidates: np.ndarray, count: int
    ) -> list[int]:
        possible = order[totals[item].ravel()[order] > -np.inf]
        tokens = candidates[item].ravel()
        allowed = (at for at in possible if self._allows(item, at // totals.shape[2], int(tokens[at])))
        return list(islice(allowed, count))

    def _allows(self, item: int, beam: int, token: int) -> bool:
        allows = self.steering.allows
        return allows is None or allows(item, [*self.history[item, beam].tolist(), token])

    def _hypothesis(self, item: int, beam: int | np.integer) -> Hypothesis:
        tokens = tuple(self.history[item, beam].tolist())
        return Hypothesis(tokens, tuple(self.token_scores[item, beam].tolist()))

    def _finish(self, item: int, beam: int, end_score: float) -> None:
        so_far = self._hypothesis(item, beam)
        found = self.finished[item]
        found.append(Hypothesis((*so_far.tokens, END), (*so_far.log_probabilities, end_score)))
        found[:] = sorted(found, key=self._rank, reverse=True)[: self.steering.count]
        if len(found) == self.steering.count:
            self.rank_to_beat[item] = self._rank(found[-1])

    def _rank(self, hypothesis: Hypothesis) -> float:
        return hypothesis.log_probability / len(hypothesis.tokens) ** self.decoding.length_penalty
