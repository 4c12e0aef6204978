"""Trace the words of a caption back to patches (by gradients) or to frames and steps (by attention)."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.captions import WordEvidence
from limner.concepts.evidence import Evidence
from limner.encoder.images import Embedding, Frames, stack_clips
from limner.english.concepts import named_concepts
from limner.english.phrases import split_parts, with_phrases
from limner.networks import Uat
from limner.networks.pretrained import load_backbone
from limner.pytorch.inference import load_network, pick_device
from limner.store.model_folder import StoredModel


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
        config = self.model.config.model
        if config.kind == "image":
            return self._trace_regions(frames.pixels, start, caption, evidence)
        features = stack_clips([embedding.features], config.inputs, config.frames)
        return self._trace_frames(features | self._concepts(evidence), start, caption)

    def _concepts(self, evidence: Evidence | None) -> dict[str, np.ndarray]:
        if evidence is None:
            return {}
        return {
            "concepts": evidence.index.offer(evidence.match.scores[None], self.model.config.model.concepts)[1]
        }

    def _trace_regions(
        self, picture: np.ndarray, start: int, caption: str, evidence: Evidence | None
    ) -> list[WordEvidence]:
        """Measure, to first order, how far each word's logit would fall if a patch were the median patch."""
        words, tokens = self._split(caption, start)
        with self._lock, torch.enable_grad():
            if self._backbone is None:
                backbone = load_backbone(self.model.config.backbone, self.model.folder)
                self._backbone = backbone.to(self.device).requires_grad_(False)
            with _as_leaf(self._backbone.patch_source()) as leaves:
                features = self._backbone(torch.from_numpy(picture).to(self.device))
            inputs = {name: values[None] for name, values in features.items()}
            for name, values in self._concepts(evidence).items():
                inputs[name] = torch.from_numpy(values).to(self.device)
            [logits] = self.network(inputs, tokens[:, :-1])
            # Compare with the mean of all words. A near miss would rest on the same region, and cancel it.
            scores = logits.gather(-1, tokens[0, 1:, None])[:, 0] - logits.mean(dim=-1)
            targets = [scores[places].sum() for _, places in words]
            # A concept's name comes from the picture's match with it, and not through the network.
            for at, vector in (_concept_vectors(caption, evidence) if evidence else {}).items():
                targets[at] = functional.normalize(features["pooled"])[0] @ torch.from_numpy(vector).to(
                    scores
                )
            gradients = [torch.autograd.grad(each, leaves, retain_graph=True)[0] for each in targets]
        patches = _as_grid(leaves[0].detach())
        offsets = patches - patches.flatten(0, 1).median(dim=0).values
        gains = [_smooth((_as_grid(each) * offsets).sum(dim=-1)) for each in gradients]
        return [
            WordEvidence(word, regions=_shares(gain)) for (word, _), gain in zip(words, gains, strict=True)
        ]

    def _trace_frames(self, features: dict[str, np.ndarray], start: int, caption: str) -> list[WordEvidence]:
        """Read off the decoder's attention, averaged over its heads and its steps."""
        assert isinstance(self.network, Uat)
        words, tokens = self._split(caption, start)
        seen: dict[str, list[Tensor]] = defaultdict(list)
        with self._lock, torch.no_grad(), ExitStack() as hooks:
            for path, module in self.network.decoder.named_modules():
                if (name := path.partition(".")[2]) in ("cross_attention", "channel_attention"):
                    hooks.enter_context(
                        module.register_forward_pre_hook(
                            partial(_record_attention, seen[name]), with_kwargs=True
                        )
                    )
            inputs = {name: torch.from_numpy(each).to(self.device).float() for name, each in features.items()}
            self.network(inputs, tokens[:, :-1])
        frames = torch.cat(seen["cross_attention"]).mean(dim=(0, 2))  # [channels, tokens, frames]
        frames = frames[..., : self.network.config.frames]  # The concepts come after them.
        steps = torch.zeros(frames.shape[1], self.network.config.layers, device=self.device)
        steps[:, -1] = 1  # Without channel attention, only the last step is read.
        if seen["channel_attention"]:
            steps = torch.cat(seen["channel_attention"]).mean(dim=(0, 2, 3))  # [tokens, channels]
            if self.network.config.channel_residual:  # Half comes by the residual, evenly from each channel.
                steps = (steps + 1 / steps.shape[1]) / 2
        frames = torch.einsum("ctf,tc->tf", frames, steps[:, -len(frames) :])
        return [
            WordEvidence(
                word, frames=_shares(frames[places].sum(dim=0)), steps=_shares(steps[places].sum(dim=0))
            )
            for word, places in words
        ]

    def _split(self, caption: str, start: int) -> tuple[list[tuple[str, slice]], Tensor]:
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


def _concept_vectors(caption: str, evidence: Evidence) -> dict[int, np.ndarray]:
    """Return, by its place, what sets the concept apart for each word that is part of a concept's name."""
    concepts = named_concepts([each.word for each in split_parts(caption)])
    return {at: evidence.index.distinction(each) for at, each in enumerate(concepts) if each}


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
