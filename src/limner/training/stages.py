"""The two stages of training, cross-entropy and self-critical: their batches and their losses."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from limner.config import END, PAD, START, Decoding
from limner.english.concepts import Concept
from limner.english.wording import split_words
from limner.english.words import HEARD
from limner.errors import DataError
from limner.media.prefetch import map_ahead
from limner.metrics import CiderD
from limner.metrics.scripts import tokenizer_for
from limner.networks.layers import CaptionNetwork, Memory
from limner.pytorch.inference import TorchStepper
from limner.store.tokenizer import CaptionTokenizer
from limner.training.copying import CopyTrainer
from limner.training.networks import Networks
from limner.training.processes import Processes
from limner.training.samples import InputReader, Inputs, Sample, training_captions
from limner.training.settings import NO_STYLE, Recipe, StageSettings
from limner.writers.copying import spell
from limner.writers.network import steer
from limner.writers.search import search

log = logging.getLogger(__name__)

# By default, validations are at least this many steps apart. A tiny dataset would otherwise be validated
# after every step, and the run could keep a model that has yet to learn its new words.
_MIN_STEPS_BETWEEN_VALIDATIONS = 50
# Sorting this many batches by length cuts padding to a tenth of the tokens, and leaves the order random.
_BATCHES_SORTED_TOGETHER = 16
_END_WORD = " END"  # tokenised captions are in lower case, so no real word equals this one


@dataclass(frozen=True)
class TrainingContext:
    """The objects that both stages and the validator work with."""

    recipe: Recipe
    tokenizer: CaptionTokenizer
    reader: InputReader
    processes: Processes
    copying: CopyTrainer

    def start_tokens(self, samples: Sequence[Sample]) -> list[int]:
        """Return the token that starts each sample's caption when that is to be scored."""
        data, default = self.recipe.data, self.recipe.decoding.style
        styles = [data.styles[sample.source] if data.score_in_style else default for sample in samples]
        return [self.tokenizer.styles.get(style or "", START) for style in styles]


@dataclass(frozen=True)
class Batch:
    """The part of a step's examples that one process holds in memory at a time."""

    examples: np.ndarray  # indices into the stage's samples
    inputs: Inputs
    epoch: int
    loss_weight: float  # the fraction of the step's loss that comes from this batch


class BatchSampler:
    """Chooses each step's examples from the seed and the step alone, so that a run can resume exactly.

    An epoch shows the examples of a source `weight` times: a weight of 0.5 draws a fresh half of them,
    and a weight of 2 shows each one twice.
    """

    def __init__(
        self, sources: np.ndarray, lengths: np.ndarray, weights: tuple[float, ...], size: int, seed: int
    ) -> None:
        self._lengths = lengths
        self._size = size
        self._seed = seed
        self._draws = []  # for each source, its examples and how many of them an epoch shows
        for source in np.unique(sources):
            members = np.flatnonzero(sources == source)
            self._draws.append((members, math.ceil(len(members) * (weights[source] if weights else 1))))
        self.steps_per_epoch = math.ceil(sum(count for _, count in self._draws) / size)
        self._batches = lru_cache(maxsize=2)(self._shuffle_epoch)

    def at(self, step: int) -> np.ndarray:
        """Return the examples of a step, counted from 0."""
        epoch, place = divmod(step, self.steps_per_epoch)
        return self._batches(epoch)[place]

    def _shuffle_epoch(self, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng([self._seed, epoch])
        shown = [np.resize(random.permutation(members), count) for members, count in self._draws]
        batches = []
        for group in _split(random.permutation(np.concatenate(shown)), self._size * _BATCHES_SORTED_TOGETHER):
            batches += _split(group[np.argsort(self._lengths[group], kind="stable")], self._size)
        return [batches[index] for index in random.permutation(len(batches))]


def _split(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(indices, range(size, len(indices), size))


class Stage:
    """What the training loop needs from a stage.

    Each example is a sample with a size. The size is its weight in the loss, and examples of similar size
    are batched together. `weights` says how often an epoch shows each source.
    """

    name: str

    def __init__(
        self,
        context: TrainingContext,
        settings: StageSettings,
        samples: Sequence[Sample],
        sizes: np.ndarray,
        weights: tuple[float, ...],
    ) -> None:
        self.context = context
        self.recipe = recipe = context.recipe
        self.settings = settings
        self.samples = samples
        self.sizes = sizes
        self._batches_per_step = context.processes.count * recipe.train.accumulate
        sources = np.array([sample.source for sample in samples])
        step_size = settings.batch_size * self._batches_per_step
        self.sampler = BatchSampler(sources, sizes, weights, step_size, recipe.train.seed)
        per_epoch = self.sampler.steps_per_epoch
        self.steps = settings.epochs * per_epoch if settings.max_steps is None else settings.max_steps
        self.validate_every = settings.validate_every or max(per_epoch, _MIN_STEPS_BETWEEN_VALIDATIONS)

    def compute_loss(self, batch: Batch, networks: Networks) -> dict[str, Tensor]:
        """Return the batch's mean loss under "loss", and any other mean that belongs in the log."""
        raise NotImplementedError

    def batches(self, done: int) -> Iterator[list[Batch]]:
        """Yield this process's batches for each step after the first `done`, while workers read ahead.

        The workers are threads. Media decoders release the GIL, and worker processes could be killed by a
        signal to the whole job before the run has saved.
        """
        steps = range(done, self.steps)
        if workers := self.recipe.train.workers:
            yield from map_ahead(self._read_step, steps, threads=workers, ahead=workers)
        else:
            yield from map(self._read_step, steps)

    def _read_step(self, step: int) -> list[Batch]:
        examples = self.sampler.at(step)
        processes = self.context.processes
        batches = []
        for part in np.array_split(examples, self._batches_per_step)[processes.rank :: processes.count]:
            loss_weight = float(self.sizes[part].sum() / self.sizes[examples].sum())
            # Every process must call backward or the others hang, so an empty part gets a dummy example.
            part = part if len(part) else examples[:1]
            inputs = self.context.reader.read([self.samples[example] for example in part])
            batches.append(Batch(part, inputs, step // self.sampler.steps_per_epoch, loss_weight))
        return batches

    def _cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        smoothing = self.recipe.train.label_smoothing
        return functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), ignore_index=PAD, label_smoothing=smoothing
        )


class CrossEntropy(Stage):
    """The first stage, which learns to predict each next token. An example is one caption."""

    name = "cross-entropy"

    def __init__(self, context: TrainingContext, samples: Sequence[Sample]) -> None:
        recipe = context.recipe
        captions = training_captions(samples, recipe)
        encoded = (context.tokenizer.encode_phrases if recipe.text.phrases else context.tokenizer.encode)(
            captions
        )
        self._needs_style = [_needs_style(each, recipe) for each in captions]
        longest = recipe.decoding.max_tokens
        if too_long := sum(len(tokens) > longest for tokens in encoded):
            message = "%d of %d captions are cut to %d tokens; raise decoding.max_tokens to keep them whole"
            log.warning(message, too_long, len(encoded), longest)
        self._targets = [[*tokens[:longest], END] for tokens in encoded]
        examples = [sample for sample in samples for _ in sample.captions]
        lengths = np.array([len(each) for each in self._targets])
        super().__init__(context, recipe.train, examples, lengths, recipe.data.weights)
        if recipe.train.max_steps is None and self.steps:
            self.steps = max(self.steps, recipe.train.min_steps)

    def compute_loss(self, batch: Batch, networks: Networks) -> dict[str, Tensor]:
        starts = [self._start_token(each, batch.epoch) for each in batch.examples]
        return {"loss": self._loss(batch.examples, starts, batch.inputs, networks)}

    def rehearse(self, count: int, networks: Networks) -> Tensor:
        """Return the loss of some random captions in the default style, the long one and any unrewarded one.

        CIDEr pays for guesses. This keeps those styles as they were, while the others learn to guess.
        """
        examples, starts = self._rehearsed[torch.randint(len(self._rehearsed), [count]).numpy()].T
        inputs = self.context.reader.read([self.samples[each] for each in examples])
        return self._loss(examples, starts.tolist(), inputs, networks)

    @cached_property
    def _rehearsed(self) -> np.ndarray:
        """Each row is an example and its start token."""
        recipe, tokens = self.recipe, self.context.tokenizer.styles
        weights = zip(recipe.data.styles, recipe.self_critical.weights, strict=False)
        unrewarded = [style for style, weight in weights if not weight]
        kept = {START, *(tokens.get(each or "") for each in (recipe.decoding.long_style, *unrewarded))}
        rows = {
            (each, self._start_token(each, epoch)) for each in range(len(self.samples)) for epoch in (0, 1)
        }
        return np.array(sorted(row for row in rows if row[1] in kept) or sorted(rows))

    def _loss(self, examples: np.ndarray, starts: list[int], given: Inputs, networks: Networks) -> Tensor:
        """Return the loss per token: cross-entropy (MFEAM, eq. 14) plus distillation from the teacher."""
        sequences = [[start, *self._targets[each]] for start, each in zip(starts, examples, strict=True)]
        features, sequences = self.context.copying.teach(networks.features(given), sequences)
        inputs, targets = _inputs_and_targets(sequences, self.context.processes.device)
        logits = networks.student(features, inputs)
        loss = self._cross_entropy(logits, targets)
        teacher = self.recipe.teacher
        if networks.teacher and (teacher.weight or teacher.mode == "independent"):
            detached = {name: values.detach() for name, values in features.items()}
            teacher_logits = networks.teacher(detached, inputs)
            distillation = distillation_loss(logits, teacher_logits, targets != PAD, teacher.distillation)
            loss = loss + teacher.weight * distillation
            if teacher.mode == "independent":
                loss = loss + self._cross_entropy(teacher_logits, targets)
        return loss

    def _start_token(self, example: int, epoch: int) -> int:
        """Unless some sources teach the default style, each caption teaches it in every other epoch."""
        styles = self.recipe.data.styles
        if styles and (NO_STYLE in styles or (example + epoch) % 2 or self._needs_style[example]):
            return self.context.tokenizer.styles.get(styles[self.samples[example].source], START)
        return START


class SelfCritical(Stage):
    """The second stage, in which an example is one item.

    The model writes several captions for the item. Each is made more or less likely by how far its CIDEr
    lies above or below a baseline.
    """

    name = "self-critical"

    def __init__(self, context: TrainingContext, samples: Sequence[Sample], first: CrossEntropy) -> None:
        recipe, self._first = context.recipe, first
        weights = recipe.self_critical.weights or recipe.data.weights
        samples = [sample for sample in samples if not weights or weights[sample.source]]
        if not samples:
            raise DataError("self_critical.weights leaves only sources with no training items")
        super().__init__(context, recipe.self_critical, samples, np.ones(len(samples), dtype=int), weights)
        styles = recipe.data.styles
        self._styles = np.array([styles[sample.source] if styles else "" for sample in samples])
        # A short trial run sets only train.max_steps, and this stage should then be short as well.
        if recipe.self_critical.max_steps is None and recipe.train.max_steps:
            self.steps = min(self.steps, recipe.train.max_steps)
        self._decoding = Decoding(beam=1, max_tokens=recipe.decoding.max_tokens, style=recipe.decoding.style)
        self._steering = steer(context.tokenizer, self._decoding)
        self._tokenize = tokenizer_for(sample.captions for sample in samples)

    def compute_loss(self, batch: Batch, networks: Networks) -> dict[str, Tensor]:
        """Return the loss per caption (MFEAM, eq. 15) plus distillation on the same captions."""
        settings = self.recipe.self_critical
        samples = [self.samples[each] for each in batch.examples]
        starts = self.context.start_tokens(samples)
        features, offered = self.context.copying.offer(networks.features(batch.inputs))
        # Encode once in training mode, so that the search and the loss see the same noise and dropout.
        memory = networks.student.encode(features)
        networks.eval()
        captions = self._captions(networks.student, memory, starts, settings.beam)
        rewards = self.rewards(captions, batch.examples, offered)
        if settings.baseline == "mean":
            baseline = rewards.mean(axis=1, keepdims=True)
        else:
            baseline = self.rewards(
                self._captions(networks.student, memory, starts, 1), batch.examples, offered
            )

        # PyTorch 2.9 would reuse the weights that autocast cast for the search, and those take no gradient.
        torch.clear_autocast_cache()
        sequences = [[starts[row // settings.beam], *caption] for row, caption in enumerate(captions)]
        inputs, targets = _inputs_and_targets(sequences, self.context.processes.device)
        is_word = targets != PAD
        logits = networks.student.decode(inputs, memory)[0]
        token_log_probs = logits.float().log_softmax(dim=-1).gather(-1, targets[..., None])[..., 0]
        log_probs = (token_log_probs * is_word).sum(-1)  # [captions]
        loss = -(torch.from_numpy(rewards - baseline).to(log_probs).flatten() * log_probs).mean()
        if networks.teacher and settings.teacher_weight:
            with torch.no_grad():
                teacher_logits = networks.teacher(features, inputs)
            target = self.recipe.teacher.distillation
            loss = loss + settings.teacher_weight * distillation_loss(logits, teacher_logits, is_word, target)
        networks.train()
        if self.recipe.data.score_in_style:
            loss = loss + self._first.rehearse(2 * len(samples), networks)
        return {"loss": loss, "reward": torch.tensor(100 * rewards.mean()).to(loss)}

    def rewards(
        self, captions: Sequence[Sequence[int]], items: np.ndarray, offered: Sequence[Sequence[Concept]] = ()
    ) -> np.ndarray:
        """Return the CIDEr-D of each caption, as [items, captions per item].

        The end of a caption counts as a word. Otherwise the model learns to stop on a phrase like "with a".
        """
        per_item = len(captions) // len(items)
        texts = [
            self._tokenize(spell(self.context.tokenizer, each, offered[row // per_item] if offered else ()))
            + _END_WORD * (END in each)
            for row, each in enumerate(captions)
        ]
        item_of_text = np.repeat(items, per_item)
        rewards = np.empty(len(texts))
        for style, cider in self._ciders.items():
            rows = np.flatnonzero(self._styles[item_of_text] == style)
            if len(rows):
                places_in_style = np.flatnonzero(self._styles == style).searchsorted(item_of_text[rows])
                rewards[rows] = cider([texts[row] for row in rows], places_in_style.tolist())
        return rewards.reshape(len(items), -1)

    def _captions(
        self, network: CaptionNetwork, memory: Memory, starts: list[int], count: int
    ) -> list[tuple[int, ...]]:
        """Search for `count` captions for each item, repeating some if the search finds fewer.

        A network whose weights are no longer finite finds none. It gets empty captions, so that the loop
        goes on to see the loss and stops with a clear message.
        """
        found = search(
            TorchStepper(network, memory), self._decoding, replace(self._steering, starts=starts, count=count)
        )
        return [each[rank % len(each)].tokens if each else (END,) for each in found for rank in range(count)]

    @cached_property
    def _ciders(self) -> dict[str, CiderD]:
        """Build a scorer for each style, so that a word is weighed by how rare it is within that style.

        For example, "dog" says little in a dataset about dogs, however rare it is in the other datasets.
        """
        references: dict[str, list[list[str]]] = defaultdict(list)
        for style, sample in zip(self._styles, self.samples, strict=True):
            references[style].append([self._tokenize(caption) + _END_WORD for caption in sample.captions])
        return {style: CiderD(each) for style, each in references.items()}


def _needs_style(caption: str, recipe: Recipe) -> bool:
    """A checked video model's default style tells only what is seen, so it learns no caption about sound."""
    return (
        recipe.decoding.check and recipe.model.kind == "video" and not HEARD.isdisjoint(split_words(caption))
    )


def _inputs_and_targets(sequences: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Pad the sequences, and return the decoder's input tokens and the token that follows each one."""
    padded = np.full((len(sequences), max(map(len, sequences))), PAD)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    tokens = torch.from_numpy(padded).to(device)
    return tokens[:, :-1], tokens[:, 1:]


def distillation_loss(student: Tensor, teacher: Tensor, is_word: Tensor, target: str) -> Tensor:
    """Return how far the student is from the teacher, averaged over real words.

    Both are logits [captions, length, vocabulary]. `target` chooses the squared error of their probabilities
    (MFEAM, eq. 12) or of the logits, or the Kullback-Leibler divergence.
    """
    student, teacher = student.float(), teacher.detach().float()
    if target == "probabilities":
        errors = (student.softmax(dim=-1) - teacher.softmax(dim=-1)).square().sum(dim=-1)
    elif target == "divergence":
        ours, theirs = student.log_softmax(dim=-1), teacher.log_softmax(dim=-1)
        errors = functional.kl_div(ours, theirs, reduction="none", log_target=True).sum(dim=-1)
    else:
        errors = (student - teacher).square().mean(dim=-1)
    return (errors * is_word).sum() / is_word.sum()
