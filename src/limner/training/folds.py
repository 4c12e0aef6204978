"""Scores a fine-tune on a small set by cross-validation, so that the model itself can train on all of it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np

from limner.english.names import names_in
from limner.progress import track
from limner.pytorch.inference import TorchNetwork
from limner.text import name_some
from limner.training.networks import Networks
from limner.training.samples import Sample
from limner.training.validation import FinetuneValidator
from limner.writers.network import Network
from limner.writers.search import Stepper

log = logging.getLogger(__name__)


def cross_validate(validator: FinetuneValidator, train: Callable[[list[Sample]], Networks]) -> float | None:
    """Return the CIDEr of the validator's samples, each captioned by a model that was fitted without it.

    `train` gives the networks that some samples teach. There is no score if the set has one picture.
    """
    samples, scope = validator.samples, validator.scope
    folds = _deal(samples, validator.context.recipe.data.folds, scope.names_of)
    if len(folds) < 2:
        return None
    captions: dict[Sample, str] = {}
    missed, tried = [], 0
    for fold in track(folds, "Held-out folds", len(folds)):
        rest = [each for each in samples if each not in fold]
        network = _trained_if_called(cache(partial(train, rest)))
        captions.update(zip(fold, validator.as_for_a_user(network, scope.fit(rest), fold), strict=True))
        known = {name for each in rest for name in scope.names_of(each)}
        for each in fold:
            if (names := set(scope.names_of(each))) and names <= known:
                tried += 1
                is_right = names_in(captions[each], [each.name for each in scope.subjects], set()) == names
                missed += [] if is_right else [" and ".join(sorted(names))]
    if tried:
        which = f" The others show {name_some(sorted(set(missed)))}" if missed else ""
        log.info(
            "Held out in turn, %d of %d named pictures got their names.%s", tried - len(missed), tried, which
        )
    cider = validator.score([captions[each] for each in samples]).cider
    log.info("Held out in %d folds: CIDEr %.1f", len(folds), cider)
    return cider


def _deal(
    samples: Sequence[Sample], count: int, names_of: Callable[[Sample], tuple[str, ...]]
) -> list[list[Sample]]:
    """Spread each subject's pictures, and those with one caption, over the folds. Copies stay together."""
    ordered = sorted(samples, key=lambda each: (names_of(each), each.captions, each.digest))
    digests = list(dict.fromkeys(each.digest for each in ordered))
    parts = [digests[start::count] for start in range(count)]
    return [[each for each in samples if each.digest in part] for part in parts if part]


def _trained_if_called(train: Callable[[], Networks]) -> Network:
    """A fold whose pictures all get a name or the general caption needs no training."""

    def run(features: Mapping[str, np.ndarray]) -> Stepper:
        networks = train().eval()
        return TorchNetwork(networks.by_role()[networks.final_role])(features)

    return run
