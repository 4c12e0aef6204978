"""Count the n-grams of many sentences at once, in sorted integer arrays that BLEU and CIDEr share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

ORDERS = 4
_SHIFT = 32  # Two ids are packed into one int64 key.
_SENTENCES_AT_A_TIME = 256


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(np.int64) << _SHIFT | low


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> _SHIFT, keys & (1 << _SHIFT) - 1


def _number(high: np.ndarray, low: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct (high, low) pairs as sorted keys, and each pair's index among them."""
    high_bits, low_bits, place_bits = (
        int(most).bit_length() for most in (high.max(initial=0), low.max(initial=0), len(low))
    )
    if high_bits + low_bits + place_bits > 63:
        return np.unique(pack(high, low), return_inverse=True)
    # This equals np.unique but is several times as fast, because each key carries its own index.
    keys = np.sort((high << low_bits | low) << place_bits | np.arange(len(low)))
    places = keys & (1 << place_bits) - 1
    is_first = np.diff(keys >> place_bits, prepend=-1) != 0
    numbers = np.empty_like(keys)
    numbers[places] = np.cumsum(is_first) - 1
    return pack(high[places[is_first]], low[places[is_first]]), numbers


@dataclass(frozen=True)
class Counts:
    """Lists each distinct (sentence, n-gram) pair of one n-gram order, sorted, with how often it occurs."""

    keys: np.ndarray
    sentence: np.ndarray
    gram: np.ndarray
    count: np.ndarray


@dataclass(frozen=True)
class Counted:
    lengths: np.ndarray
    orders: list[Counts]


@dataclass(frozen=True)
class Candidates(Counted):
    """Counted candidates, matched with their references.

    Attributes:
        items: For each candidate, the item whose references it is scored against.
        shared: For each order, the shared n-grams, as indices into the candidates' `Counts` and into the
            references' `Counts`.
    """

    items: np.ndarray
    shared: list[tuple[np.ndarray, np.ndarray]]


class References:
    """Tokenised references, counted once. Candidates are counted with the same n-gram ids."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self.items = len(references)
        self.per_item = np.array([len(each) for each in references])
        self.first = np.cumsum(self.per_item) - self.per_item
        self.item_of = np.repeat(np.arange(self.items), self.per_item)
        self._word_ids: dict[str, int] = {}
        self._grams: list[np.ndarray] = [np.empty(0, dtype=np.int64)] * ORDERS
        self.counted = self._count(list(chain.from_iterable(references)), learn=True)

    def match(self, sentences: Sequence[str], items: Sequence[int] | None = None) -> Candidates:
        """Count sentence i for `items[i]`, or else for item i. Unknown n-grams get new ids."""
        item_of = np.arange(len(sentences)) if items is None else np.asarray(items, dtype=np.int64)
        if len(item_of) != len(sentences) or not ((item_of >= 0) & (item_of < self.items)).all():
            raise ValueError(f"each candidate needs an item from 0 to {self.items - 1}")
        counted = self._count(sentences, learn=False)
        shared = [self._shared(counted, order, item_of) for order in range(ORDERS)]
        return Candidates(counted.lengths, counted.orders, item_of, shared)

    def _shared(self, candidates: Counted, order: int, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ours, theirs = candidates.orders[order], self.counted.orders[order]
        known = np.flatnonzero(ours.gram < len(self._grams[order]))
        index, reference = self._pairs(items[ours.sentence[known]])
        wanted = pack(reference, ours.gram[known[index]])
        places = np.searchsorted(theirs.keys, wanted).clip(max=len(theirs.keys) - 1)
        found = theirs.keys[places] == wanted
        return known[index[found]], places[found]

    def _pairs(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pair each index into `items` with every reference of that item, as two parallel arrays."""
        counts = self.per_item[items]
        index = np.repeat(np.arange(len(items)), counts)
        return index, (self.first[items] - (np.cumsum(counts) - counts))[index] + np.arange(len(index))

    def _count(self, sentences: Sequence[str], learn: bool) -> Counted:
        words, lengths = self._word_numbers(sentences, learn)
        sentence = np.repeat(np.arange(len(lengths)), lengths)
        words_left = np.repeat(np.cumsum(lengths), lengths) - np.arange(len(words))
        starts = np.arange(len(words))
        grams = np.zeros(len(words), dtype=np.int64)
        orders = []
        for order in range(ORDERS):
            fits = words_left[starts] > order
            starts = starts[fits]
            # An n-gram is the (n-1)-gram that starts at the same word, and one word more.
            distinct, grams = _number(grams[fits], words[starts + order])
            if learn:
                self._grams[order] = distinct
            else:
                grams = self._known_ids(order, distinct)[grams]
            keys, times = np.unique(pack(sentence[starts], grams), return_counts=True)
            orders.append(Counts(keys, *unpack(keys), times))
        return Counted(lengths, orders)

    def _word_numbers(self, sentences: Sequence[str], learn: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of all the sentences' words in one array, and each sentence's length."""
        ids = defaultdict(count(len(self._word_ids)).__next__, self._word_ids)
        words = [np.empty(0, np.int64)]
        lengths: list[int] = []
        for start in range(0, len(sentences), _SENTENCES_AT_A_TIME):
            split = list(map(str.split, sentences[start : start + _SENTENCES_AT_A_TIME]))
            words.append(np.fromiter(map(ids.__getitem__, chain.from_iterable(split)), np.int64))
            lengths += map(len, split)
        if learn:
            self._word_ids = ids
        return np.concatenate(words), np.array(lengths, np.int64)

    def _known_ids(self, order: int, grams: np.ndarray) -> np.ndarray:
        known = self._grams[order]
        places = np.searchsorted(known, grams)
        found = known[places.clip(max=len(known) - 1)] == grams if len(known) else False
        return np.where(found, places, len(known) + np.arange(len(grams)))
