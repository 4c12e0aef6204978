"""CIDEr on the validation items, decoded exactly as the stored model will be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from limner.metrics import CiderD, tokenize
from limner.metrics.diagnostics import diagnose
from limner.runtimes.pytorch import start_search
from limner.runtimes.steering import steer
from limner.search import search
from limner.training.corpus import FEWEST_TO_VALIDATE
from limner.training.networks import Networks
from limner.training.samples import Sample
from limner.training.stage import Setting


@dataclass(frozen=True)
class Verdict:
    cider: float  # on the papers' scale
    by_source: dict[int, float]  # empty for a single source
    function_word_endings: float


class Validator:
    """Each source is scored against its own references, as `limner evaluate` would score it."""

    def __init__(self, setting: Setting, samples: Sequence[Sample]) -> None:
        self.setting, self.samples = setting, samples
        sizes = Counter(sample.source for sample in samples)
        groups = [sample.source if sizes[sample.source] >= FEWEST_TO_VALIDATE else -1 for sample in samples]
        self._rows = {
            group: np.flatnonzero(np.equal(groups, group)).tolist() for group in sorted(set(groups))
        }
        self._ciders = {
            group: CiderD([[tokenize(caption) for caption in samples[row].captions] for row in rows])
            for group, rows in self._rows.items()
        }

    def judge(self, networks: Networks) -> dict[str, Verdict]:
        """The verdict on each network, by role. The processes share the items."""
        networks.eval()
        captions = self.setting.processes.map(lambda share: self._caption(networks, share), self.samples)
        networks.train()
        return {role: self._score([tokenize(each[role]) for each in captions]) for role in networks.by_role()}

    @torch.no_grad()
    def _caption(self, networks: Networks, samples: Sequence[Sample]) -> Iterator[dict[str, str]]:
        recipe, tokenizer = self.setting.recipe, self.setting.tokenizer
        steering, size = (
            steer(tokenizer, recipe.decoding),
            64 if self.setting.processes.device.type == "cpu" else 512,
        )
        size = size if recipe.backbone.frozen else recipe.train.batch_size
        for start in range(0, len(samples), size):
            features = networks.features(self.setting.reader.read(samples[start : start + size]))
            texts = {
                role: [
                    tokenizer.decode(found[0].tokens) if found else ""
                    for found in search(start_search(network, features), recipe.decoding, steering)
                ]
                for role, network in networks.by_role().items()
            }
            yield from (dict(zip(texts, row, strict=True)) for row in zip(*texts.values(), strict=True))

    def _score(self, captions: list[str]) -> Verdict:
        scores = {
            group: 100 * self._ciders[group]([captions[row] for row in rows])
            for group, rows in self._rows.items()
        }
        by_source = {
            group: float(each.mean()) for group, each in scores.items() if group >= 0 and len(scores) > 1
        }
        cider = float(np.concatenate(list(scores.values())).mean())
        return Verdict(cider, by_source, diagnose(captions)["function_word_endings"])
