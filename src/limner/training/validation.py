"""Score the networks by CIDEr on the validation items, searching as the stored model will."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch

from limner.metrics import CiderD
from limner.metrics.diagnostics import diagnose
from limner.metrics.scripts import tokenizer_for
from limner.options import CaptionOptions
from limner.pytorch.inference import TorchNetwork, start_search
from limner.review.review import review
from limner.store.model_folder import StoredModel
from limner.training.corpus import FEWEST_TO_VALIDATE
from limner.training.networks import Networks
from limner.training.samples import Sample
from limner.training.scope import Scope
from limner.training.stages import TrainingContext
from limner.writers.copying import spell
from limner.writers.finetune import FinetuneWriter
from limner.writers.network import Network, NetworkWriter, steer
from limner.writers.search import search


@dataclass(frozen=True)
class ValidationScores:
    """How well one network captions the validation items.

    Attributes:
        cider: The mean CIDEr, multiplied by 100 as in the papers.
        by_source: The CIDEr of each source. It is empty if there is only one.
        function_word_endings: The share of captions that end on a word such as "a" or "with".
    """

    cider: float
    by_source: dict[int, float]
    function_word_endings: float


class Validator:
    """Scores each source against its own references, as `limner evaluate` would.

    Sources with too few items to be scored alone are scored together, as group -1.
    """

    def __init__(self, context: TrainingContext, samples: Sequence[Sample]) -> None:
        self.context = context
        self.samples = samples
        sizes = Counter(sample.source for sample in samples)
        groups = [sample.source if sizes[sample.source] >= FEWEST_TO_VALIDATE else -1 for sample in samples]
        self._tokenize = tokenizer_for(sample.captions for sample in samples)
        self._rows: dict[int, list[int]] = {}
        self._ciders: dict[int, CiderD] = {}
        for group in sorted(set(groups)):
            rows = self._rows[group] = [row for row, each in enumerate(groups) if each == group]
            self._ciders[group] = CiderD([list(map(self._tokenize, samples[row].captions)) for row in rows])

    def evaluate(self, networks: Networks) -> dict[str, ValidationScores]:
        """Return the scores of the student and of any teacher. The processes share the items."""
        networks.eval()
        captions = self.context.processes.map(lambda share: self._caption(networks, share), self.samples)
        networks.train()
        return {role: self.score([each[role] for each in captions]) for role in networks.by_role()}

    @torch.no_grad()
    def _caption(self, networks: Networks, samples: Sequence[Sample]) -> Iterator[dict[str, str]]:
        """Yield each sample's captions, by the role of the network that wrote them."""
        recipe = self.context.recipe
        tokenizer = self.context.tokenizer
        size = 64 if self.context.processes.device.type == "cpu" else 512
        size = size if recipe.backbone.frozen else recipe.train.batch_size
        for start in range(0, len(samples), size):
            batch = samples[start : start + size]
            features, offered = self.context.copying.offer(networks.features(self.context.reader.read(batch)))
            steering = steer(tokenizer, recipe.decoding, offered=offered)
            steering = replace(steering, starts=self.context.start_tokens(batch))
            texts = {}
            for role, network in networks.by_role().items():
                found = search(start_search(network, features), recipe.decoding, steering)
                texts[role] = [
                    spell(tokenizer, each[0].tokens, concepts) if each else ""
                    for each, concepts in zip(found, offered, strict=True)
                ]
            yield from (dict(zip(texts, row, strict=True)) for row in zip(*texts.values(), strict=True))

    def score(self, texts: Sequence[str]) -> ValidationScores:
        """Take a caption for each sample."""
        captions = list(map(self._tokenize, texts))
        scores = {
            group: 100 * self._ciders[group]([captions[row] for row in rows])
            for group, rows in self._rows.items()
        }
        by_source = {key: float(each.mean()) for key, each in scores.items() if key >= 0 and len(scores) > 1}
        cider = float(np.concatenate(list(scores.values())).mean())
        return ValidationScores(cider, by_source, diagnose(captions)["function_word_endings"])


class FinetuneValidator(Validator):
    """Scores what a user would get: each item goes to the new network, to a name, or to the general model.

    `model` has the settings and the tokenizer that will be stored.
    """

    def __init__(
        self, context: TrainingContext, samples: Sequence[Sample], scope: Scope, model: StoredModel
    ) -> None:
        super().__init__(context, samples)
        self.scope, self._model = scope, model

    def _caption(self, networks: Networks, samples: Sequence[Sample]) -> Iterator[dict[str, str]]:
        texts = {
            role: list(self.as_for_a_user(TorchNetwork(network), self.scope.arrays, samples))
            for role, network in networks.by_role().items()
        }
        yield from (dict(zip(texts, row, strict=True)) for row in zip(*texts.values(), strict=True))

    def as_for_a_user(
        self, network: Network, arrays: Mapping[str, np.ndarray], samples: Sequence[Sample]
    ) -> Iterator[str]:
        writer = FinetuneWriter(NetworkWriter(self._model, network), self.scope.general.writer, arrays)
        data, styles = self.context.recipe.data, self._model.tokenizer.styles
        for (source, _), batch in groupby(enumerate(samples), lambda each: (each[1].source, each[0] // 64)):
            style = data.styles[source] if data.score_in_style else None
            options = CaptionOptions(style=style if style in styles else None)
            seen = self.scope.observe([sample for _, sample in batch])
            for each, drafts in zip(seen, writer.write(seen, options), strict=True):
                yield next((draft.text for draft in review(drafts, each, options).drafts), "")
