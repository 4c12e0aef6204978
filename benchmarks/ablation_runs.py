"""Train and score one small model for ablations.py.

The networks, batches, loss and optimiser step are those of `limner train`. Only the loop around them is this
file's own: it chooses a checkpoint by cross-entropy, and saves and exports nothing.
"""

import copy
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from limner.config import END, PAD, START, FeatureWidths, ModelConfig
from limner.datasets import read_dataset
from limner.encoder.checkpoints import SIGLIP_2
from limner.english.wording import normalize
from limner.errors import MediaError
from limner.metrics import CiderD
from limner.metrics.scripts import tokenizer_for
from limner.networks import CaptionNetwork
from limner.pytorch.inference import start_search
from limner.store.tokenizer import CaptionTokenizer
from limner.training.copying import CopyTrainer
from limner.training.learner import Learner
from limner.training.networks import Networks
from limner.training.processes import start_processes
from limner.training.samples import InputReader, Sample, SampleBuilder, evenly_spaced, training_captions
from limner.training.settings import Recipe
from limner.training.stages import CrossEntropy, TrainingContext
from limner.writers.network import steer
from limner.writers.search import search

WIDTHS = FeatureWidths(pooled=768, patch=768)
CHECKPOINTS = 3
CAPTIONS_AT_A_TIME = 160


@dataclass
class Split:
    """Items to score on. A batch holds the features of some items, and as many captions of each."""

    samples: list[Sample]
    batches: list[tuple[dict[str, torch.Tensor], torch.Tensor]] = field(default_factory=list)

    @torch.no_grad()
    def losses(self, network: CaptionNetwork) -> list[float]:
        """Return each item's cross-entropy, in nats a token."""
        found = []
        for features, tokens in self.batches:
            logits, targets = network(features, tokens[:, :-1]), tokens[:, 1:].flatten()
            losses = functional.cross_entropy(
                logits.flatten(0, 1), targets, ignore_index=PAD, reduction="none"
            )
            items = len(next(iter(features.values())))
            found += (losses.view(items, -1).sum(1) / (targets != PAD).view(items, -1).sum(1)).tolist()
        return found

    def ciders(self, network: CaptionNetwork, recipe: Recipe, tokenizer: CaptionTokenizer) -> list[float]:
        steering = steer(tokenizer, recipe.decoding)
        tokenize = tokenizer_for(each.captions for each in self.samples)
        captions = [
            tokenize(tokenizer.decode(each[0].tokens))
            for features, _ in self.batches
            for each in search(start_search(network, features), recipe.decoding, steering)
        ]
        cider = CiderD([list(map(tokenize, each.captions)) for each in self.samples])
        return (100 * cider(captions)).tolist()


def make_split(samples: list[Sample], context: TrainingContext) -> Split:
    split = Split(sorted(samples, key=lambda each: max(map(len, each.captions))))  # for less padding
    count = CAPTIONS_AT_A_TIME // len(samples[0].captions)
    for start in range(0, len(samples), count):
        some = split.samples[start : start + count]
        encoded = context.tokenizer.encode([normalize(text) for each in some for text in each.captions])
        tokens = pad_sequence([torch.tensor([START, *each, END]) for each in encoded], True, PAD)
        split.batches.append(
            ({name: each.float() for name, each in context.reader.read(some).items()}, tokens)
        )
    return split


_samples: dict[tuple, list[Sample]] = {}


def read_samples(builder: SampleBuilder, source: Path, split: str, most: int | None) -> list[Sample]:
    """Embed what the feature cache lacks. Finding the entries takes seconds, so a process does it once."""
    if (key := (source, split, most, builder.recipe.model.frames)) not in _samples:
        items = evenly_spaced(read_dataset(source).with_media(split), most)
        found = builder.from_media([(0, item) for item in items])
        if errors := [each for each in found if isinstance(each, MediaError)]:
            raise errors[0]
        _samples[key] = found
    return _samples[key]


def train_and_score(recipe: Recipe, source: Path) -> dict:
    """Return the scores of the student and of the teacher, each at its best checkpoint on validation."""
    with start_processes(recipe) as processes:
        builder = SampleBuilder(recipe, SIGLIP_2.config, None, processes)
        limits = {"train": recipe.data.train_items, "val": recipe.data.validation_items, "test": None}
        samples = {split: read_samples(builder, source, split, most) for split, most in limits.items()}
        started = time.process_time()
        tokenizer = CaptionTokenizer.learn(
            training_captions(samples["train"], recipe), recipe.text.vocabulary, [], False
        )
        reader = InputReader(recipe, SIGLIP_2.config.preprocessing)
        context = TrainingContext(recipe, tokenizer, reader, processes, CopyTrainer(recipe, tokenizer, None))
        validation, test = (make_split(samples[split], context) for split in ("val", "test"))
        trained_on = make_split(evenly_spaced(samples["train"], len(samples["val"]) // 2), context)
        config = ModelConfig(
            model=recipe.model,
            backbone=SIGLIP_2.config,
            feature_widths=WIDTHS,
            vocabulary=len(tokenizer),
            decoding=recipe.decoding,
        )
        torch.manual_seed(recipe.train.seed)
        networks = Networks(config, recipe, None, None)
        networks.calibrate(reader.read(evenly_spaced(samples["train"], 500)))
        curves, best = fit(Learner(networks, processes), CrossEntropy(context, samples["train"]), validation)

    role = min(curves, key=lambda each: min(curves[each]))
    return {
        "curves": curves,
        "role": role,
        "parameters": sum(each.numel() for each in networks.student.parameters()),
        "train_loss": np.mean(trained_on.losses(best[role])),
        "validation_loss": validation.losses(best[role]),
        "validation_cider": validation.ciders(best[role], recipe, tokenizer),
        "loss": test.losses(best[role]),
        "cider": test.ciders(best[role], recipe, tokenizer),
        "seconds": time.process_time() - started,
    }


def fit(
    learner: Learner, stage: CrossEntropy, validation: Split
) -> tuple[dict[str, list[float]], dict[str, CaptionNetwork]]:
    """Return each network's validation cross-entropy at each checkpoint, and a copy of it at its best."""
    networks = learner.networks
    curves: dict[str, list[float]] = {role: [] for role in networks.by_role()}
    best = {}
    checkpoints = np.linspace(0.6 * stage.steps, stage.steps, CHECKPOINTS).round()
    for step, batches in enumerate(stage.batches(0), 1):
        learner.step(stage, batches, step, step)
        if step in checkpoints:
            for role, network in networks.by_role().items():
                snapshot = copy.deepcopy(network).eval()
                curves[role].append(float(np.mean(validation.losses(snapshot))))
                if curves[role][-1] == min(curves[role]):
                    best[role] = snapshot
    return curves, best
