"""Trace the words of a caption back to the frames and patches that they rest on."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.captions import WordEvidence
from limner.concepts.evidence import Evidence
from limner.concepts.index import TEMPERATURE, ConceptIndex
from limner.concepts.word_probe import WordProbe
from limner.encoder.images import Embedding, Frames, unit_length
from limner.english.concepts import named_concepts
from limner.english.phrases import split_parts, with_phrases
from limner.networks import Uat
from limner.networks.pretrained import load_backbone
from limner.pytorch.inference import load_network, pick_device
from limner.store.model_folder import StoredModel

Words = list[tuple[str, slice]]  # each word, with the positions of its tokens


class _Trace(NamedTuple):
    """What one frame, taken by itself, says of each word."""

    fits: Tensor  # [words]: the log of the word's probability, up to a constant of the word's own
    regions: np.ndarray  # [words, rows, columns]


class Explainer:
    def __init__(self, model: StoredModel, device: str) -> None:
        self.model, self.device = model, pick_device(device)
        self.network = load_network(model, self.device).requires_grad_(False)
        self._backbone: Any = None
        self._lock = Lock()  # Hooks belong to the modules and not to one call, so calls take turns.

    def __call__(
        self, frames: Frames, embedding: Embedding, start: int, caption: str, evidence: Evidence | None
    ) -> list[WordEvidence]:
        """Explain each word of `caption`, which is written as trained and follows the token `start`."""
        words, tokens = self._split(caption, start)
        if not words:
            return []
        index = evidence.index if evidence else None
        distinct = {each.tobytes(): each for each in frames.pixels}
        traced = {key: self._trace(each, words, tokens, index) for key, each in distinct.items()}
        traces = [traced[each.tobytes()] for each in frames.pixels]
        config = self.model.config.model
        if config.kind == "image":
            return [
                WordEvidence(word, each) for (word, _), each in zip(words, traces[0].regions, strict=True)
            ]

        traces *= config.frames // len(traces)  # An image is a still clip.
        fits = torch.stack([each.fits for each in traces], dim=1).cpu()
        if evidence and evidence.probe:
            fits = _with_probe(fits, words, embedding, evidence.probe)
        # By Bayes' rule, this is the chance that a frame is the one that gave the word.
        shares = fits.softmax(dim=1).numpy()
        regions = np.stack([each.regions for each in traces], axis=1) * shares[..., None, None]
        steps = self._step_shares(embedding, tokens, index)
        return [
            WordEvidence(word, None, shares[at], _shares(steps[places].sum(dim=0)), regions[at])
            for at, (word, places) in enumerate(words)
        ]

    def _trace(self, picture: np.ndarray, words: Words, tokens: Tensor, index: ConceptIndex | None) -> _Trace:
        """Measure, to first order, how far each word's logit would fall if a patch were the median patch."""
        with self._lock, torch.enable_grad():
            if self._backbone is None:
                backbone = load_backbone(self.model.config.backbone, self.model.folder)
                self._backbone = backbone.to(self.device).requires_grad_(False)
            with _as_leaf(self._backbone.patch_source()) as leaves:
                features = self._backbone(torch.from_numpy(picture[None]).to(self.device))
            [logits] = self.network(self._inputs(features, index), tokens[:, :-1])
            chosen = logits.gather(-1, tokens[0, 1:, None])[:, 0]
            # Compare with the mean of all words. A near miss would rest on the same region, and cancel it.
            targets = [(chosen - logits.mean(dim=-1))[places].sum() for _, places in words]
            fits = [(chosen - logits.logsumexp(dim=-1))[places].sum() for _, places in words]
            # A concept's name comes from the picture's match with it, and not through the network.
            direction = functional.normalize(features["pooled"])[0]
            for at, vector in (_concept_vectors(words, index) if index else {}).items():
                targets[at] = direction @ torch.from_numpy(vector).to(direction)
                fits[at] = targets[at] / TEMPERATURE
            gradients = [torch.autograd.grad(each, leaves, retain_graph=True)[0] for each in targets]
        patches = _as_grid(leaves[0].detach())
        offsets = patches - patches.flatten(0, 1).median(dim=0).values
        regions = [_shares(_smooth((_as_grid(each) * offsets).sum(dim=-1))) for each in gradients]
        return _Trace(torch.stack(fits).detach(), np.stack(regions))

    def _inputs(self, features: dict[str, Tensor], index: ConceptIndex | None) -> dict[str, Tensor]:
        """Make a batch of one from features that have the frames first. One frame becomes a still clip."""
        config = self.model.config.model
        inputs = {
            name: features[name].expand(config.frames, *features[name].shape[1:])[None]
            for name in config.inputs
        }
        if index:
            vector = functional.normalize(functional.normalize(features["pooled"].detach()).mean(0, True))
            concepts = index.offer(index.scores(vector.cpu().numpy()), config.concepts)[1]
            inputs["concepts"] = torch.from_numpy(concepts).to(self.device)
        return inputs

    def _step_shares(self, clip: Embedding, tokens: Tensor, index: ConceptIndex | None) -> Tensor:
        """Return [tokens, steps]: the channel attention, averaged over its heads and the decoder's steps."""
        assert isinstance(self.network, Uat)
        config = self.network.config
        if not config.channel_attention:  # Only the last step is read.
            return torch.eye(config.layers)[-1].expand(tokens.shape[1], -1)
        features = {
            name: torch.from_numpy(each).to(self.device).float() for name, each in clip.features.items()
        }
        seen: list[Tensor] = []
        with self._lock, torch.no_grad(), ExitStack() as hooks:
            for path, module in self.network.decoder.named_modules():
                if path.endswith(".channel_attention"):
                    record = partial(_record_attention, seen)
                    hooks.enter_context(module.register_forward_pre_hook(record, with_kwargs=True))
            self.network(self._inputs(features, index), tokens[:, :-1])
        steps = torch.cat(seen).mean(dim=(0, 2, 3))
        # With the residual, half comes by that, evenly from each step.
        return (steps + 1 / config.layers) / 2 if config.channel_residual else steps

    def _split(self, caption: str, start: int) -> tuple[Words, Tensor]:
        """Return each word with the positions of its tokens, and the tokens of the whole caption."""
        tokenizer, parts = self.model.tokenizer, with_phrases(split_parts(caption))
        tokens: list[int] = []
        words = []
        for part in parts:
            tokens += [tokenizer.phrase] if tokenizer.phrase and part.opens_phrase else []
            own = tokenizer.encode_word(part.text)
            words.append((part.text, slice(len(tokens), len(tokens) + len(own))))
            tokens += own
        return words, torch.tensor([[start, *tokens]], device=self.device)


def _with_probe(fits: Tensor, words: Words, clip: Embedding, probe: WordProbe) -> Tensor:
    """The check keeps a word for the probe's opinion, which is no echo of the words before it."""
    logits = torch.from_numpy(np.stack([probe.logits(each) for each in unit_length(clip.features["pooled"])]))
    for at, (word, _) in enumerate(words):
        if (place := probe.places.get(split_parts(word)[0].word)) is not None:
            fits[at] = fits[at] / 2 + functional.logsigmoid(logits[:, place])
    return fits


def _concept_vectors(words: Words, index: ConceptIndex) -> dict[int, np.ndarray]:
    """Return, by its place, what sets the concept apart for each word that is part of a concept's name."""
    concepts = named_concepts([split_parts(word)[0].word for word, _ in words])
    return {at: index.distinction(each) for at, each in enumerate(concepts) if each}


@contextmanager
def _as_leaf(module: nn.Module) -> Iterator[Sequence[Tensor]]:
    """Gradients stop at this module's output, so the layers below it keep nothing for a backward pass."""
    leaves: list[Tensor] = []

    def cut(_module: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
        leaves.append(output.detach().requires_grad_())
        return leaves[-1]

    with module.register_forward_hook(cut):
        yield leaves


def _record_attention(
    seen: list[Tensor], _module: nn.Module, inputs: Any, named: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    def record(weights: Tensor, _visible: Tensor | None) -> Tensor:
        seen.append(weights)
        return weights

    return inputs, named | {"reweight": record}


def _as_grid(patches: Tensor) -> Tensor:
    """Reshape a feature map, or a sequence that ends with the patches, to [rows, columns, width]."""
    if patches.ndim == 4:
        return patches[0].permute(1, 2, 0)
    side = math.isqrt(patches.shape[1])
    return patches[0, -side * side :].unflatten(0, (side, side))


def _smooth(gains: Tensor) -> Tensor:
    """Cap the few outlier patches, in which a transformer sums up the whole picture, and then blur."""
    cap = gains.abs().quantile(0.95)
    blur = gains.new_tensor([0.25, 0.5, 0.25])
    padded = functional.pad(gains.clamp(-cap, cap)[None, None], (1, 1, 1, 1), mode="replicate")
    return functional.conv2d(padded, blur.outer(blur)[None, None])[0, 0].relu()


def _shares(values: Tensor) -> np.ndarray:
    return (values / values.sum().clamp(min=1e-20)).cpu().numpy()
