"""METEOR's five million paraphrases, indexed once into the cache by 64-bit hashes of the phrases."""

import gzip
import hashlib
import logging
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, count, pairwise
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from limner.environment import cache_folder
from limner.errors import first_line
from limner.metrics.meteor.lexicon import meteor_folder
from limner.store.files import write_atomically

log = logging.getLogger(__name__)

Span = tuple[int, int, int]  # A span holds a start, a length and a phrase id.
_MAX_PHRASE_WORDS = 7
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Paraphrases:
    """The part of the table whose phrases occur in the given sentences."""

    def __init__(self, sentences: Sequence[Sequence[str]]) -> None:
        index = _load_index(meteor_folder() / "data" / "paraphrase-en.gz", cache_folder())
        sentence, start, length, phrase = _find_phrases(sentences, index["phrases"])
        occurs = np.zeros(len(index["phrases"]), dtype=bool)
        occurs[phrase] = True
        kept = np.flatnonzero(occurs.take(index["source"]))
        kept = kept[occurs.take(index["target"][kept])]
        sources, targets = index["source"][kept], index["target"][kept]
        # Both map a phrase to its paraphrases, and each of those to the entry's place in the table.
        self.targets: dict[int, dict[int, int]] = defaultdict(dict)
        self.sources: dict[int, dict[int, int]] = defaultdict(dict)
        for place, (source, target) in enumerate(zip(sources.tolist(), targets.tolist(), strict=True)):
            self.targets[source][target] = self.sources[target][source] = place

        has_partner = np.zeros_like(occurs)
        has_partner[sources] = has_partner[targets] = True
        order = np.lexsort((length, start, sentence))
        order = order[has_partner[phrase[order]]]
        self._spans = np.stack([start[order], length[order], phrase[order]])
        self._bounds = np.searchsorted(sentence[order], np.arange(len(sentences) + 1)).tolist()

    def spans(self, sentence: int) -> list[Span]:
        """Return the phrases of a sentence that have a paraphrase, ordered by start and then by length."""
        columns = self._spans[:, self._bounds[sentence] : self._bounds[sentence + 1]]
        return list(zip(*columns.tolist(), strict=True))


def _word_hashes(sentences: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of all the sentences' words in one array, and each sentence's length."""
    words = list(chain.from_iterable(sentences))
    hashes = {
        word: int.from_bytes(hashlib.blake2b(word.encode(errors="replace"), digest_size=8).digest())
        for word in set(words)
    }
    lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
    return np.fromiter(map(hashes.__getitem__, words), np.uint64, len(words)), lengths


def _find_phrases(sentences: Sequence[Sequence[str]], phrases: np.ndarray) -> np.ndarray:
    """Return each occurrence's sentence, start, length and phrase id, as an array [4, occurrences]."""
    words, lengths = _word_hashes(sentences)
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    firsts = np.cumsum(lengths) - lengths
    places = np.arange(len(words))
    hashes = np.zeros(len(words), np.uint64)
    found = []
    for length in range(1, _MAX_PHRASE_WORDS + 1):
        fits = places + length <= (firsts + lengths)[sentence[places]]
        places = places[fits]
        hashes = hashes[fits] * _MULTIPLIER + words[places + length - 1]
        distinct, inverse = np.unique(hashes, return_inverse=True)  # Sorted keys are much faster to search.
        ids = np.searchsorted(phrases, distinct).clip(max=len(phrases) - 1)[inverse]
        known = phrases[ids] == hashes
        owner = sentence[places[known]]
        found.append([owner, places[known] - firsts[owner], np.full(len(owner), length), ids[known]])
    return np.concatenate(found, axis=1)


@lru_cache(maxsize=1)
def _load_index(table: Path, cache: Path) -> dict[str, np.ndarray]:
    path = cache / "meteor" / f"paraphrases-1-{table.stat().st_size}.safetensors"
    try:
        return load_file(path)
    except (OSError, SafetensorError):
        log.info("Indexing METEOR's paraphrases, once, into %s", path.parent)
    index = _build_index(table)
    try:
        write_atomically(path, save(index))
    except OSError as error:
        cause = first_line(error).lower()
        log.warning("%s: %s, so the index is not kept; set LIMNER_CACHE", path.parent, cause)
    return index


def _build_index(table: Path) -> dict[str, np.ndarray]:
    """Index the table, in which an entry has three lines: a probability, a phrase and its paraphrase."""
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    entries = array("i")
    rest: list[bytes] = []
    with gzip.open(table) as file:
        while block := file.read(2**24) + file.readline():
            lines = rest + block.splitlines()
            whole = len(lines) // 3 * 3
            lines, rest = lines[:whole], lines[whole:]
            del lines[::3]
            entries.extend(map(numbers.__getitem__, lines))
    texts = list(numbers)
    bounds = [*range(0, len(texts), 2**16), len(texts)]
    hashes = np.concatenate([_phrase_hashes(texts[start:end]) for start, end in pairwise(bounds)])
    phrases, ids = np.unique(hashes, return_inverse=True)
    pairs = ids.astype(np.int32)[np.asarray(entries)]
    return {"phrases": phrases, "source": pairs[::2].copy(), "target": pairs[1::2].copy()}


def _phrase_hashes(texts: list[bytes]) -> np.ndarray:
    words, lengths = _word_hashes([text.decode().split() for text in texts])
    hashes = np.zeros(len(texts), np.uint64)
    firsts = np.cumsum(lengths) - lengths
    for place in range(lengths.max()):
        longer = lengths > place
        hashes[longer] = hashes[longer] * _MULTIPLIER + words[firsts[longer] + place]
    return hashes
