"""Beam search and sampling. They are plain NumPy, so that they work with any runtime."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np

from limner.config import END, PAD, START, Decoding

_SAMPLED_FROM = 50  # Only the likeliest tokens are drawn, because the tail of a small model is mostly noise.


class Stepper(Protocol):
    """A network that has encoded a batch of items, and remembers the words that it has been given."""

    items: int

    def advance(self, tokens: np.ndarray, parents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Extend beam `parents[i, b]` of item i by `tokens[i, b]`. The first call has one beam an item.

        Returns the end token and then the `count` likeliest others, from the likeliest down, and their log
        probabilities. Each is [items, beams, choices].
        """
        ...

    def keep(self, items: np.ndarray) -> None:
        """Go on with these of its items, which are numbered afresh. One that is given twice becomes two."""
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
        spare: Each beam looks at this many more tokens, in case `allows` refuses its likeliest.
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
    spare: int = 24
    may_end_early: bool = False
    seeds: Sequence[int] | None = None
    temperature: float = 1.0
    lookahead: int | None = None
    stop: tuple[int, int] | None = None


def search(stepper: Stepper, decoding: Decoding, steering: Steering) -> list[list[Hypothesis]]:
    """Return each item's finished captions, best first, or else its best unfinished one, if it has one."""
    return _Search(stepper, decoding, steering).run()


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
        self.rank_to_beat = np.full(stepper.items, -np.inf)
        # Those have a row for each item that is still searched for, and this says which item that is.
        self.items = np.arange(stepper.items)
        self.finished: list[list[Hypothesis]] = [[] for _ in self.items]
        self.unfinished: list[list[Hypothesis]] = [[] for _ in self.items]

    def run(self) -> list[list[Hypothesis]]:
        steering = self.steering
        parents = np.zeros((self.stepper.items, 1), dtype=np.int64)
        opening = [np.full_like(parents, token) for token in steering.opening]
        if steering.starts is not None:
            opening[0][:, 0] = steering.starts
        for tokens in opening[:-1]:
            self.stepper.advance(tokens, parents, 0)
        tokens = opening[-1]
        count = _SAMPLED_FROM if self.generators else self.width + steering.spare * bool(steering.allows)
        for length in range(1, self.longest + 1):
            candidates, token_scores = self.stepper.advance(tokens, parents, count + len(steering.reserved))
            tokens, parents = self._extend(
                candidates, self._steered(candidates, token_scores, length), length
            )
            # Log probabilities only fall, so this is the highest rank that a living beam can still reach.
            longest = min(self.longest, length + (steering.lookahead or self.longest))
            reach = self.scores.max(axis=1) / longest**self.decoding.length_penalty
            rows = np.flatnonzero(reach > self.rank_to_beat)
            if not len(rows):
                break
            if len(rows) < len(tokens):
                tokens, parents = tokens[rows], parents[rows]
                self._keep(rows)
        return [found or fallback for found, fallback in zip(self.finished, self.unfinished, strict=True)]

    def _keep(self, rows: np.ndarray) -> None:
        self.stepper.keep(rows)
        self.items, self.rank_to_beat = self.items[rows], self.rank_to_beat[rows]
        self.history, self.token_scores = self.history[rows], self.token_scores[rows]
        self.scores = self.scores[rows]

    def _steered(self, candidates: np.ndarray, scores: np.ndarray, length: int) -> np.ndarray:
        """Rule out the candidates that may not be written here."""
        steering = self.steering
        is_forbidden = (candidates[..., None] == steering.reserved).any(axis=-1)
        is_forbidden[..., 0] = length == len(steering.opening) == 1  # The caption would be empty.
        if steering.stop and length >= steering.stop[1]:
            stops = candidates == steering.stop[0]
            scores[..., 0] = np.logaddexp(scores[..., 0], np.where(stops, scores, -np.inf).max(axis=-1))
            is_forbidden |= stops
        return np.where(is_forbidden, -np.inf, scores)

    def _extend(
        self, candidates: np.ndarray, token_scores: np.ndarray, length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Grow the beams by one token. Returns the new tokens, and the beams that they extend."""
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
            self.unfinished[self.items[item]] = [self._hypothesis(item, self.scores[item].argmax())]
        self.history = np.dstack([self.history[rows, parents], tokens])
        self.token_scores = np.dstack(
            [self.token_scores[rows, parents], token_scores[rows, parents, choices]]
        )
        self.scores = scores
        return tokens, parents.clip(min=0)

    def _best(self, totals: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return each item's best extensions as flat indices into [beams, choices], padded with -1."""
        order = np.argsort(-totals.reshape(len(totals), -1), axis=1, kind="stable")
        if self.steering.allows is None:
            return order[:, : self.width]
        chosen = np.full((len(totals), self.width), -1)
        for item in range(len(totals)):
            allowed = self._first_allowed(item, order[item], totals, candidates, self.width)
            chosen[item, : len(allowed)] = allowed
        return chosen

    def _draw(self, totals: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Like `_best`, but draw one extension for each beam, by the Gumbel-max trick."""
        _, beams, choices = totals.shape
        chosen = np.full((len(totals), self.width), -1)
        for item, generator in enumerate(self.generators[each] for each in self.items):
            for sample, noise in enumerate(generator.gumbel(size=(self.width, choices))):
                beam = sample % beams  # At the first step there is one beam, from which all samples grow.
                order = np.argsort(-totals[item, beam] / self.steering.temperature - noise) + beam * choices
                chosen[item, sample] = (self._first_allowed(item, order, totals, candidates, 1) or [-1])[0]
        return chosen

    def _first_allowed(
        self, item: int, order: np.ndarray, totals: np.ndarray, candidates: np.ndarray, count: int
    ) -> list[int]:
        possible = order[totals[item].ravel()[order] > -np.inf].tolist()
        tokens, choices = candidates[item].ravel().tolist(), totals.shape[2]
        allowed = (at for at in possible if self._allows(item, at // choices, tokens[at]))
        return list(islice(allowed, count))

    def _allows(self, item: int, beam: int, token: int) -> bool:
        allows = self.steering.allows
        return allows is None or allows(self.items[item], [*self.history[item, beam].tolist(), token])

    def _hypothesis(self, item: int, beam: int | np.integer) -> Hypothesis:
        tokens = tuple(self.history[item, beam].tolist())
        return Hypothesis(tokens, tuple(self.token_scores[item, beam].tolist()))

    def _finish(self, item: int, beam: int, end_score: float) -> None:
        so_far = self._hypothesis(item, beam)
        found = self.finished[self.items[item]]
        found.append(Hypothesis((*so_far.tokens, END), (*so_far.log_probabilities, end_score)))
        found[:] = sorted(found, key=self._rank, reverse=True)[: self.steering.count]
        if len(found) == self.steering.count:
            self.rank_to_beat[item] = self._rank(found[-1])

    def _rank(self, hypothesis: Hypothesis) -> float:
        return hypothesis.log_probability / len(hypothesis.tokens) ** self.decoding.length_penalty
