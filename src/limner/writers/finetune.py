"""A fine-tune names its subjects, captions pictures like its own, and leaves the rest to its initial model.

`training/scope.py` fits the arrays by which it tells those pictures apart.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from limner.concepts.subjects import Recogniser, Space
from limner.config import Subject
from limner.drafts import Drafts
from limner.encoder.images import Embedding
from limner.english.names import names_in
from limner.observation import Observation
from limner.options import CaptionOptions
from limner.writers.network import NetworkWriter

OWN, GENERAL = "own", "general"  # These styles ask for one of the two models, whatever the picture.


class Recognised(NamedTuple):
    subjects: tuple[Subject, ...] = ()
    likeness: float = -1.0


class FinetuneWriter:
    """Has two writers, and chooses between them by the arrays that `limner.training.scope` fits."""

    def __init__(
        self, own: NetworkWriter, general: "NetworkWriter | FinetuneWriter", scope: Mapping[str, np.ndarray]
    ) -> None:
        self.own, self.general = own, general
        self._earlier = general if isinstance(general, FinetuneWriter) else None
        # The model that all the fine-tunes began from.
        self.first: NetworkWriter = general.first if isinstance(general, FinetuneWriter) else general
        self._config = own.model.config
        self._space, self._items = Space.of(scope), scope["items"].astype(np.float32)
        self._least_cosine, self._has_names = scope["least_cosine"].item(), scope["has_names"].item()
        self._recogniser = Recogniser(scope) if "photos" in scope else None

    def is_own(self, embedding: Embedding, style: str | None) -> bool:
        """Whether the fine-tuned network is to write the caption."""
        if self._is_general(style):
            return False
        if self._is_forced(style):
            return True
        if embedding.is_blank and self._config.model.concepts:
            return False
        return bool((np.vecdot(self._items, self._direction(embedding)) >= self._least_cosine).any())

    def recognise(self, embedding: Embedding) -> Recognised:
        """Find the subjects of this fine-tune or of one that it began from, whichever fit better."""
        found = self._earlier.recognise(embedding) if self._earlier else Recognised()
        if self._recogniser and not embedding.is_blank:
            numbers, likeness = self._recogniser.find(embedding, self._direction(embedding))
            if numbers and likeness >= found.likeness:
                return Recognised(tuple(self._config.subjects[each] for each in numbers), likeness)
        return found

    @property
    def styles(self) -> list[str]:
        return self.own.styles

    def named_style(self, style: str | None) -> str | None:
        """Return the style that the chosen model is to write in."""
        return None if style in (OWN, GENERAL) and style not in self.styles else style

    def write(self, seen: Sequence[Observation], options: CaptionOptions) -> list[Drafts]:
        asked, options = options.style, replace(options, style=self.named_style(options.style))
        is_free = not (self._is_general(asked) or self._is_forced(asked))
        subjects = {each: self.recognise(each.embedded).subjects if is_free else () for each in seen}

        found = {}
        ours = [each for each in seen if self.is_own(each.embedded, asked)]
        for each, drafts in _written(self.own, ours, options):
            drafts = self._with_right_names(drafts, subjects[each]) if is_free else drafts
            if drafts.found or not (is_free and self._config.subjects):
                found[each] = replace(drafts, has_users_names=self._has_names)
        named = [each for each in seen if each not in found and subjects[each]]
        for each, drafts in _written(self.first, named, options):
            found[each] = replace(drafts, subjects=subjects[each], draft_again=partial(self._again, each))
        found |= _written(self.general, [each for each in seen if each not in found], options)
        return [replace(found[each], model=self.own.model.name) for each in seen]

    def _with_right_names(self, drafts: Drafts, subjects: Sequence[Subject]) -> Drafts:
        """The network would put a name on any such dog. Keep the drafts that agree with the recogniser."""
        names = [each.name for each in self._config.subjects]
        wanted = {each.name for each in subjects}.intersection(names)
        kept = [each for each in drafts.found if names_in(each.text, names, set()) == wanted]
        again = drafts.under_rules
        return replace(
            drafts, found=kept, under_rules=again and (lambda: self._with_right_names(again(), subjects))
        )

    def _again(self, seen: Observation, options: CaptionOptions) -> Drafts:
        return self.first.write([seen], options)[0]

    def _direction(self, embedding: Embedding) -> np.ndarray:
        return self._space.direction(embedding.features[self._config.model.inputs[0]])

    def _is_general(self, style: str | None) -> bool:
        return style == GENERAL and style not in self.styles

    def _is_forced(self, style: str | None) -> bool:
        return (
            bool(style) and not self._is_general(style) and (style == OWN or style not in self.general.styles)
        )


def _written(
    writer: NetworkWriter | FinetuneWriter, seen: Sequence[Observation], options: CaptionOptions
) -> list[tuple[Observation, Drafts]]:
    return list(zip(seen, writer.write(seen, options), strict=True)) if seen else []
