"""The runtime of a model that Limner trained."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from limner.captions import Candidate, CaptionOptions
from limner.config import BackboneConfig
from limner.errors import MediaError, UsageError
from limner.explanations import WordEvidence
from limner.media.images import fit_frames
from limner.runtimes.engine import Engine
from limner.runtimes.features import FeatureExtractor
from limner.runtimes.graphs import EXPORTED, backbone_name
from limner.runtimes.runtime import Content
from limner.runtimes.steering import start_token, steer
from limner.search import Stepper, search
from limner.store.feature_cache import Features, read_features, stack_clips
from limner.store.model_folder import StoredModel
from limner.text import as_sentence, normalize

if TYPE_CHECKING:
    from limner.runtimes.matching import Reranker
    from limner.runtimes.tracing import Tracer

Extractors = dict[tuple[BackboneConfig, Engine], FeatureExtractor]
_CANDIDATES_TO_RERANK = 5


class StoredRuntime:
    """Runtimes that are given the same `extractors` load a common backbone once."""

    def __init__(self, model: StoredModel, engine: Engine, extractors: Extractors) -> None:
        config = model.config
        self.model, self.engine = model, _settle(engine, model)
        self.name, self.kind, self.frames = model.name, config.model.kind, config.model.frames
        self.side_needed = config.backbone.preprocessing.side_needed
        extractor = FeatureExtractor(config.backbone, self.engine, model.folder)
        self._extractor = extractors.setdefault((config.backbone, self.engine), extractor)
        self._network: Callable[[Mapping[str, np.ndarray]], Stepper] | None = None
        self._loading = Lock()
        self._tracer: Tracer | None = None
        self._reranker: Reranker | None = None
        if engine.quality == "best":
            from limner.runtimes import matching

            self._reranker = matching.Reranker(config.backbone, self.engine.device)

    def fit(self, frames: Sequence[Image.Image]) -> np.ndarray:
        return fit_frames(frames, self.model.config.backbone.preprocessing)

    def check(self, options: CaptionOptions) -> None:
        if options.prompt is not None:
            raise UsageError(
                f"{self.name} takes no prompt; give it a --prefix to continue, or use --model smolvlm"
            )
        start_token(self.model.tokenizer, options.style)

    def describe(self, items: Sequence[Content], options: CaptionOptions) -> list[list[Candidate]]:
        extracted = iter(self._extractor.extract([each for each in items if isinstance(each, np.ndarray)]))
        features = [next(extracted) if isinstance(each, np.ndarray) else each for each in items]
        return self._search(items, features, options)

    def explain(
        self, frames: np.ndarray, options: CaptionOptions
    ) -> tuple[list[Candidate], list[WordEvidence]]:
        """An item's captions, and what each word of the best rests on."""
        from limner.runtimes.tracing import Tracer

        config, features = self.model.config, self._extractor.extract([frames])
        [found] = self._search([frames], features, options)
        if not found:
            return [], []
        with self._loading:
            tracer = self._tracer = self._tracer or Tracer(self.model, self.engine.device)
        start = start_token(self.model.tokenizer, options.style or config.decoding.style)
        words = self._as_trained(found[0].text)
        if self.kind == "image":
            return found, tracer.trace_regions(frames, start, words)
        return found, tracer.trace_frames(
            stack_clips(features, config.model.inputs, self.frames), start, words
        )

    def as_seen(self, frames: Sequence[Image.Image]) -> list[Image.Image]:
        """The frames for people to look at: cropped like the model's, but never squashed."""
        if self.model.config.backbone.preprocessing.short_side:
            frames = [Image.fromarray(each) for each in self.fit(frames)]
        side = self.side_needed if self.kind == "image" else self.side_needed // 2
        scale = max(side, 224) / max(frames[0].size)
        size = (max(1, round(frames[0].width * scale)), max(1, round(frames[0].height * scale)))
        return [frame.resize(size) for frame in frames] * (self.frames // len(frames))

    def read_cached(self, paths: Sequence[Path]) -> Iterator[Features | MediaError]:
        names = {"pooled", *self.model.config.model.inputs}
        for entry in self._extractor.cache_files(paths, self.frames):
            yield entry if isinstance(entry, MediaError) else read_features(entry, list(names))

    def fingerprint(self) -> str:
        return f"{self.model.digest} {self.engine.quality}"

    def _search(
        self, items: Sequence[Content], features: Sequence[Features], options: CaptionOptions
    ) -> list[list[Candidate]]:
        config, tokenizer = self.model.config, self.model.tokenizer
        decoding = options.applied_to(config.decoding)
        steering = replace(
            steer(tokenizer, decoding, options.word_rules, self._as_trained(options.prefix)),
            count=max(options.count, _CANDIDATES_TO_RERANK if self._reranker else 1),
            seeds=[seed_for(each, options.seed) for each in items] if options.sample else None,
            temperature=options.temperature,
        )
        stepper = self._load_network()(stack_clips(features, config.model.inputs, self.frames))
        described = []
        for item, found in zip(features, search(stepper, decoding, steering), strict=True):
            texts = [tokenizer.decode(steering.opening + each.tokens) for each in found]
            candidates = [Candidate(text, each.confidence) for text, each in zip(texts, found, strict=True)]
            if self._reranker:
                candidates = self._reranker.rerank(candidates, item["pooled"])
            shown = as_sentence if decoding.sentences else str
            described.append([replace(each, text=shown(each.text)) for each in candidates[: options.count]])
        return described

    def _as_trained(self, text: str) -> str:
        """A model whose captions are shown as sentences has learned them in lower case."""
        return normalize(text) if self.model.config.decoding.sentences else text.strip()

    def _load_network(self) -> Callable[[Mapping[str, np.ndarray]], Stepper]:
        with self._loading:
            if self._network is None:
                if self.engine.runtime == "onnx":
                    from limner.runtimes.onnx import OnnxNetwork

                    self._network = OnnxNetwork(self.model)
                else:
                    from limner.runtimes.pytorch import TorchNetwork

                    self._network = TorchNetwork(self.model, self.engine.device)
            return self._network


def seed_for(item: Content, seed: int) -> int:
    """An item's samples depend on the seed and on the item, and not on its place among others."""
    return seed << 32 | zlib.crc32((item if isinstance(item, np.ndarray) else item["pooled"]).tobytes())


def _settle(engine: Engine, model: StoredModel) -> Engine:
    """Unless told otherwise, an exported model runs on the CPU as it was exported."""
    if engine.runtime != "torch" and engine.precision == "auto" and engine.device in ("auto", "cpu"):
        for precision in ("int8", "fp32"):
            exported = replace(engine, device="cpu", runtime="onnx", precision=precision)
            if (model.folder / EXPORTED / backbone_name(exported)).is_file():
                return exported
    return engine.settled()
