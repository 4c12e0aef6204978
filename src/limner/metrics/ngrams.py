"""N-gram counts of many sentences at once, as sorted integer arrays. BLEU and CIDEr share them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

ORDERS = 4
_SHIFT = 32  # two ids are packed into one int64 key
_SENTENCES_AT_A_TIME = 256


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(np.int64) << _SHIFT | low


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> _SHIFT, keys & (1 << _SHIFT) - 1


def _number(high: np.ndarray, low: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs as sorted keys, and each pair's place among them."""
    high_bits, low_bits, place_bits = (
        int(most).bit_length() for most in (high.max(initial=0), low.max(initial=0), len(low))
    )
    if high_bits + low_bits + place_bits > 63:
        return np.unique(pack(high, low), return_inverse=True)
    # The same, several times as fast: a plain sort of keys that carry their own places.
    keys = np.sort((high << low_bits | low) << place_bits | np.arange(len(low)))
    places, is_first = keys & (1 << place_bits) - 1, np.diff(keys >> place_bits, prepend=-1) != 0
    numbers = np.empty_like(keys)
    numbers[places] = np.cumsum(is_first) - 1
    return pack(high[places[is_first]], low[places[is_first]]), numbers


@dataclass(frozen=True)
class Counts:
    """For one order: each distinct (sentence, n-gram) pair, sorted, and how often it occurs."""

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
    items: np.ndarray  # whose references each is scored against
    # For each order, the n-grams shared with those references: an entry in our `Counts`, and one in theirs.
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
        """Sentence i belongs to `items[i]`, or else to item i. N-grams that no reference has get new ids."""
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
        """Every (index into `items`, reference of that item), as two arrays in that order."""
        counts = self.per_item[items]
        index = np.repeat(np.arange(len(items)), counts)
        return index, (self.first[items] - (np.cumsum(counts) - counts))[index] + np.arange(len(index))

    def _count(self, sentences: Sequence[str], learn: bool) -> Counted:
        words, lengths = self._word_numbers(sentences, learn)
        sentence = np.repeat(np.arange(len(lengths)), lengths)
        words_left = np.repeat(np.cumsum(lengths), lengths) - np.arange(len(words))
        starts, grams, orders = np.arange(len(words)), np.zeros(len(words), dtype=np.int64), []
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
        """The id of every word, end to end, and each sentence's length."""
        ids = defaultdict(count(len(self._word_ids)).__next__, self._word_ids)
        words, lengths = [np.empty(0, np.int64)], list[int]()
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
