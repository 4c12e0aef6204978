"""Offers a batch its best concepts, and rewrites its captions so that the network learns to copy them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from limner.concepts.index import ConceptIndex
from limner.encoder.images import unit_length
from limner.english.concepts import Concept, all_concepts, lineage
from limner.store.tokenizer import CaptionTokenizer
from limner.training.settings import Recipe
from limner.writers.copying import copy_token

Features = dict[str, Tensor]
_LONGEST_NAME = 6  # counts tokens
_SPECIFIC_PLACES = 2  # Only a concept that ranks this high replaces a broader word.
_SHIFT = (0.5, 0.9)  # A swap moves the features by about this share of the gap between two names.
# A sentence about one kind makes sense of these others. Captions are seldom about plants, so those borrow.
_SWAPPED_FOR = {"animal": ["animal"], "food": ["food", "plant"], "place": ["place"], "plant": ["plant"]}
_SWAPPED_FOR["thing"] = ["thing", "plant", "place"]


@dataclass(frozen=True)
class _Mention:
    """A concept's name, at `tokens[start:end]` of a caption."""

    start: int
    end: int
    concept: Concept
    plural: bool


class CopyTrainer:
    """Without an `index`, as for a model that reads no concepts, it changes nothing."""

    def __init__(self, recipe: Recipe, tokenizer: CaptionTokenizer, index: ConceptIndex | None) -> None:
        self.tokenizer, self.index = tokenizer, index
        self._count, self._swaps = recipe.model.concepts, recipe.data.swaps
        concepts = list(all_concepts().values()) if index else []
        self._names: dict[tuple[int, ...], tuple[Concept, bool]] = {}
        for plural in (True, False):
            names = [each.plural if plural else each.name for each in concepts]
            encoded = tokenizer.encode([name.lower() for name in names] if recipe.text.normalize else names)
            for concept, name, tokens in zip(concepts, names, encoded, strict=True):
                if name:
                    self._names[tuple(tokens)] = concept, plural
        self._swapped_for = {
            kind: [each for each in concepts if each.kind in others] for kind, others in _SWAPPED_FOR.items()
        }

    def offer(self, features: Features) -> tuple[Features, list[list[Concept]]]:
        """Return the features with the concepts' among them, and each item's concepts."""
        pooled = next(iter(features.values()))
        if self.index is None:
            return features, [[] for _ in pooled]
        offered, values = self.index.offer(self.index.scores(_directions(pooled)), self._count)
        return features | {"concepts": torch.from_numpy(values).to(pooled.device)}, offered

    def teach(self, features: Features, sequences: list[list[int]]) -> tuple[Features, list[list[int]]]:
        """Like `offer`, but return the sequences with copy tokens in place of the names on offer.

        A sequence in a style keeps its own words, and copies only those that it would have to spell out.
        """
        if self.index is None:
            return features, sequences
        is_plain = [each[0] not in self.tokenizer.styles.values() for each in sequences]
        mentions = [list(self._find_mentions(each)) for each in sequences]
        if self._swaps:
            features, mentions = self._swap(self.index, features, mentions, is_plain)
        features, offered = self.offer(features)
        return features, [
            self._copy(*each) for each in zip(sequences, mentions, offered, is_plain, strict=True)
        ]

    def _find_mentions(self, tokens: Sequence[int]) -> Iterator[_Mention]:
        start = 1
        while start < len(tokens):
            for end in range(min(start + _LONGEST_NAME, len(tokens) - 1), start, -1):
                found = self._names.get(tuple(tokens[start:end]))
                if found and not self.tokenizer.continues_word(tokens[end]):
                    yield _Mention(start, end, *found)
                    start = end - 1
                    break
            start += 1

    def _swap(
        self, index: ConceptIndex, features: Features, mentions: list[list[_Mention]], is_plain: list[bool]
    ) -> tuple[Features, list[list[_Mention]]]:
        """Make some items about another subject, which teaches copying names that no caption has."""
        random = np.random.default_rng(int(torch.randint(2**31, ())))
        rows = np.flatnonzero(np.array(is_plain) & (random.random(len(is_plain)) < self._swaps))
        pooled = features["pooled"]
        directions = _directions(pooled)
        shifts, swapped = np.zeros_like(directions), {}
        for row, offered in zip(
            rows, index.offer(index.scores(directions[rows]), self._count)[0], strict=True
        ):
            subjects = (
                (mention, concept)
                for mention in mentions[row]
                for concept in offered
                if concept.kind in _SWAPPED_FOR and mention.concept in lineage(concept)
            )
            if subject := next(subjects, None):
                mention, old = subject
                choices = self._swapped_for[old.kind]
                new = choices[random.integers(len(choices))]
                shifts[row] = random.uniform(*_SHIFT) * (index.distinction(new) - index.distinction(old))
                swapped[row] = mention, new

        rows, mentions = np.array(list(swapped), int), list(mentions)
        after = index.offer(index.scores(unit_length((directions + shifts)[rows])), self._count)[0]
        for (row, (mention, new)), offered in zip(swapped.items(), after, strict=True):
            if new in offered:
                renamed = _Mention(mention.start, mention.end, new, mention.plural)
                mentions[row] = [renamed if each is mention else each for each in mentions[row]]
            else:
                shifts[row] = 0
        moved = pooled + pooled.norm(dim=-1, keepdim=True) * torch.from_numpy(shifts[:, None]).to(pooled)
        if "grid" in features:  # It would still show the old subject.
            is_kept = torch.from_numpy(~shifts.any(axis=1)).to(pooled)
            features = features | {"grid": features["grid"] * is_kept[:, None, None, None]}
        return features | {"pooled": moved}, mentions

    def _copy(
        self, tokens: list[int], mentions: list[_Mention], offered: list[Concept], is_plain: bool
    ) -> list[int]:
        tokens = list(tokens)
        for mention in reversed(mentions):
            if not is_plain and mention.end - mention.start == len(mention.concept.name.split()):
                continue
            # With swaps, the default style also learns to say "beagle" where its caption has "dog".
            narrower = offered[:_SPECIFIC_PLACES] if is_plain and self._swaps else []
            fitting = [each for each in narrower if mention.concept in lineage(each)]
            if (concept := (fitting or [mention.concept])[0]) in offered:
                token = copy_token(self.tokenizer, offered.index(concept), mention.plural)
                tokens[mention.start : mention.end] = [token]
        return tokens


def mean_direction(pooled: Tensor) -> Tensor:
    """Return what `Embedding.vector` is for each item of [items, frames, width]."""
    return functional.normalize(functional.normalize(pooled.detach().float(), dim=-1).mean(dim=1))


def _directions(pooled: Tensor) -> np.ndarray:
    return mean_direction(pooled).cpu().numpy()
