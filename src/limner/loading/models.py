"""Opens a model's parts in the runtime that an `Engine` names. No other module chooses between runtimes.

Each part loads its weights when it is first called, so that a warm cache or an unused model costs nothing.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image

from limner.captions import WordEvidence
from limner.concepts.index import ConceptIndex, open_index
from limner.concepts.matching import GOOD_IF_UNFITTED, TAGGING_AS_AMONG, Aim, fitted_aim
from limner.config import BackboneConfig
from limner.drafts import Drafts
from limner.encoder.checkpoints import CHECKPOINTS, TINY_RANDOM
from limner.encoder.images import Embedding, Frames, ImageEncoder, ImageTower
from limner.encoder.texts import TextEncoder, TextTower, has_text_tower, tiny_random_text_tower
from limner.environment import Engine
from limner.errors import UsageError, require_pytorch
from limner.loading.judges import open_probe, open_reviewer, open_tagger
from limner.media.images import fit_frames
from limner.observation import Observation, Senses
from limner.options import CaptionOptions
from limner.runtime import build
from limner.runtime.graphs import cached_graph
from limner.runtime.onnx_runtime import OnnxImageTower, OnnxNetwork, OnnxTextTower
from limner.runtime.openvino import OpenVinoImageTower, import_openvino
from limner.store.model_folder import (
    BUILT_IN,
    HUB_MODELS,
    SCOPE,
    StoredModel,
    find_model,
    is_hub_model,
    open_model,
    read_model,
)
from limner.writers.clip import ClipWriter, Write
from limner.writers.finetune import GENERAL, OWN, FinetuneWriter
from limner.writers.network import Network, NetworkWriter, start_token

if TYPE_CHECKING:
    from limner.pytorch.vlm import VisionLanguageModel

_opening_index = Lock()
_opening_detail = Lock()


class Model:
    """A model that Limner trained, ready to run: an encoder and a writer."""

    def __init__(self, stored: StoredModel, encoder: ImageEncoder) -> None:
        config, engine = stored.config, encoder.engine
        self.name, self.kind, self.frames = stored.name, config.model.kind, config.model.frames
        self.fitting, self.side_needed = (
            config.backbone.preprocessing,
            config.backbone.preprocessing.side_needed,
        )
        self.stored, self.encoder, self.engine = stored, encoder, engine
        reranker = None
        if engine.quality == "best":
            if config.backbone.tuned or not has_text_tower(config.backbone):
                name = config.backbone.name
                raise UsageError(f"--quality best needs a frozen SigLIP backbone, and this model's is {name}")
            reranker = text_encoder(config.backbone, replace(engine, precision="fp32"))
        self._probe = open_probe(stored) if config.decoding.check else None
        reviewer = open_reviewer(stored) if config.decoding.check else None
        parts = (stored, _on_first_call(_open_network, stored, engine), reranker, self._probe, reviewer)
        if config.decoding.frame_drafts:
            self._own: NetworkWriter = ClipWriter(_on_first_call(_open_frame_writer, encoder), *parts)
        else:
            self._own = NetworkWriter(*parts)
        self._general = Model(stored.general, encoder) if stored.general else None
        self.writer: NetworkWriter | FinetuneWriter = (
            FinetuneWriter(self._own, self._general.writer, stored.read_weights(SCOPE))
            if self._general
            else self._own
        )
        self.has_check: bool = config.decoding.check or bool(self._general and self._general.has_check)
        index = partial(concept_index, config.backbone, engine)
        self._senses = Senses(index, self._vector_of, self.has_check, partial(open_tagger, config.backbone))
        # The text tower is loaded only for a user's vocabulary.
        self._vocabulary = lru_cache(maxsize=8)(
            partial(_embed_vocabulary, text_encoder(encoder.config, engine))
        )
        self._explainer = _on_first_call(_open_explainer, stored, engine)

    def fit(self, frames: Sequence[Image.Image]) -> np.ndarray:
        return fit_frames(frames, self.fitting)

    def embed(self, items: Sequence[Frames | Embedding]) -> list[Embedding]:
        """Embed the frames among `items`, and check that the embeddings among them suit this model."""
        for each in items:
            if isinstance(each, Embedding) and (
                each.backbone != self.encoder.config or len(each.features["pooled"]) not in (1, self.frames)
            ):
                raise UsageError(
                    f"{self.name} cannot read an embedding of another backbone or number of frames"
                )
        embedded = iter(self.encoder.embed([each for each in items if isinstance(each, Frames)]))
        return [next(embedded) if isinstance(each, Frames) else each for each in items]

    def observe(self, items: Sequence[Frames | Embedding]) -> list[Observation]:
        return [Observation(*pair, self._senses) for pair in zip(items, self.embed(items), strict=True)]

    def keywords(self, seen: Observation, options: CaptionOptions) -> tuple[str, ...]:
        tagger, probe = self._senses.tagger()
        if not (lines := options.vocabulary_lines):
            found = self.writer.recognise(seen.embedded) if isinstance(self.writer, FinetuneWriter) else None
            names = [each.name for each in found.subjects] if found and options.style != GENERAL else []
            return (*names, *tagger.keywords(seen.evidence_by(probe), options.keywords))[: options.keywords]
        directions, aims = self._vocabulary(tuple(entry for line in lines for entry in line))
        evidence = seen.evidence_by(probe)
        return tagger.own_keywords(evidence, lines, directions, aims, options.keywords, options.always_best)

    def _vector_of(self, image: Image.Image) -> np.ndarray:
        return self.embed([Frames(self.fit([image]), "image")])[0].vector

    def check(self, options: CaptionOptions) -> None:
        """Raise UsageError for an option that this model cannot follow."""
        if options.prompt is not None:
            raise UsageError(
                f"{self.name} takes no prompt; give it a --prefix to continue, or use --model smolvlm"
            )
        if not (self._general and options.style in (OWN, GENERAL)):
            start_token(self.stored.tokenizer, options.style)
        if options.check and not self.has_check:
            raise UsageError(f"{self.name} has no check; train it with decoding.check, or leave out --check")
        if options.gender and not self.has_check:
            raise UsageError(
                f"{self.name} has no check, and names people as its training captions do; leave out --gender"
            )
        if options.gender and options.style == OWN and not self.stored.config.decoding.check:
            raise UsageError(f"--style {OWN} names people as its training captions do; leave out --gender")
        backbone = self.encoder.config
        if options.keywords and (backbone.tuned or not has_text_tower(backbone)):
            raise UsageError(f"keywords need a frozen SigLIP backbone, and this model's is {backbone.name}")

    def fingerprint(self) -> str:
        """Return a text that changes when the weights or the quality do."""
        return f"{self.stored.digest} {self.engine.quality}"

    def as_seen(self, frames: Sequence[Image.Image]) -> list[Image.Image]:
        """Prepare frames for people to look at. They are cropped like the model's, but never squashed."""
        if self.encoder.config.preprocessing.short_side:
            frames = [Image.fromarray(each) for each in self.fit(frames)]
        side = self.side_needed if self.kind == "image" else self.side_needed // 2
        scale = max(side, 224) / max(frames[0].size)
        size = (max(1, round(frames[0].width * scale)), max(1, round(frames[0].height * scale)))
        return [frame.resize(size) for frame in frames] * (self.frames // len(frames))

    def explain(self, seen: Observation, caption: str, style: str | None) -> list[WordEvidence]:
        """Trace each word of a caption back to the picture. This needs PyTorch."""
        if self._general and isinstance(self.writer, FinetuneWriter):
            is_own, style = self.writer.is_own(seen.embedded, style), self.writer.named_style(style)
            if not is_own:
                return self._general.explain(seen, caption, style)
        config = self.stored.config
        start = start_token(self.stored.tokenizer, style or config.decoding.style)
        evidence = seen.evidence_by(self._probe) if config.model.concepts else None
        return self._explainer(seen.frames, seen.embedded, start, self._own.as_trained(caption), evidence)


AnyModel: TypeAlias = "Model | VisionLanguageModel"


def open_models(names: Sequence[str | os.PathLike[str]], engine: Engine) -> list[AnyModel]:
    """Open each model. Those on the same backbone share one encoder, so that it is loaded once."""
    encoders: dict[tuple[BackboneConfig, Engine], ImageEncoder] = {}
    models: list[AnyModel] = []
    for name in names:
        if name in HUB_MODELS:  # Say so before anything is downloaded.
            require_pytorch(f"{name}: a vision-language model")
        if is_hub_model(folder := find_model(name)):
            require_pytorch(f"{name}: a vision-language model")
            from limner.pytorch import vlm

            if engine.precision == "fp16":
                raise UsageError(f"{name} may overflow in fp16; use --precision bf16")
            models.append(vlm.VisionLanguageModel(os.fspath(name), folder, engine))
        else:
            stored = read_model(name, folder)
            encoder = image_encoder(stored.config.backbone, _resolve_engine(engine, stored), stored)
            models.append(Model(stored, encoders.setdefault((encoder.config, encoder.engine), encoder)))
    return models


def check_device(engine: Engine) -> None:
    """Raise UsageError now if this machine lacks the device. A model finds that out on its first run."""
    if engine.device not in ("auto", "cpu"):
        _pytorch(engine.resolved()).pick_device(engine.device)


def detail_model(name: str, engine: Engine) -> "VisionLanguageModel":
    """Return the vision-language model for captioners on `engine`, which share it. int8 gets the fastest."""
    with _opening_detail:
        return _open_detail_model(name, engine)


@cache
def _open_detail_model(name: str, engine: Engine) -> "VisionLanguageModel":
    require_pytorch("--detail")
    from limner.pytorch import vlm

    if not is_hub_model(folder := find_model(name)):
        raise UsageError(f"{name}: not a vision-language model, which --detail-model must be")
    fastest = engine.precision == "int8"
    own = Engine(engine.device, "torch", "fp32" if fastest else engine.precision)
    return vlm.VisionLanguageModel(name, folder, own, fastest)


def image_encoder(config: BackboneConfig, engine: Engine, model: StoredModel | None = None) -> ImageEncoder:
    """Return a backbone's image side. `model` may hold its tuned weights, or a graph for it."""
    return ImageEncoder(config, engine, _on_first_call(_open_image_tower, config, engine, model))


def text_encoder(config: BackboneConfig, engine: Engine) -> TextEncoder:
    """Return a backbone's text side. Only backbones that pass `has_text_tower` have one."""
    return TextEncoder(config, engine, _on_first_call(_open_text_tower, config, engine))


def concept_index(config: BackboneConfig, engine: Engine) -> ConceptIndex:
    """Return the concepts as a backbone embeds them. Every model on that backbone shares them."""
    with _opening_index:
        return _open_index(config.model_copy(update={"tuned": None}), engine)


@cache
def _open_index(config: BackboneConfig, engine: Engine) -> ConceptIndex:
    return open_index(text_encoder(config, engine))


def _open_image_tower(config: BackboneConfig, engine: Engine, model: StoredModel | None) -> ImageTower:
    if engine.runtime == "openvino":
        import_openvino()  # If it is missing, say so before a download.
        return OpenVinoImageTower(image_graph(config, engine, model))
    if engine.runtime == "onnx":
        return OnnxImageTower(image_graph(config, engine, model), config.name not in CHECKPOINTS)
    return _pytorch(engine).TorchImageTower(config, engine, model and model.folder)


def _open_text_tower(config: BackboneConfig, engine: Engine) -> TextTower:
    if config.name == TINY_RANDOM:
        return tiny_random_text_tower
    if engine.runtime != "torch":
        return OnnxTextTower(config, text_graph(config, engine))
    return _pytorch(engine).TorchTextTower(config, engine.device)


def _open_network(model: StoredModel, engine: Engine) -> Network:
    if engine.runtime != "torch":
        return OnnxNetwork(*(network_graph(model, part, engine.precision) for part in ("encoder", "decoder")))
    inference = _pytorch(engine)
    return inference.TorchNetwork(inference.load_network(model, inference.pick_device(engine.device)))


def _open_frame_writer(encoder: ImageEncoder) -> Write:
    """The built-in image model reads only its own backbone's features. For another's it has no drafts."""
    stored = open_model(BUILT_IN["image"])
    if stored.config.backbone != encoder.config:
        return lambda seen, _: [Drafts([], stored.name) for _ in seen]
    return Model(stored, encoder).writer.write


def _open_explainer(model: StoredModel, engine: Engine) -> Callable[..., list[WordEvidence]]:
    from limner.pytorch.explain import Explainer

    return Explainer(model, engine.device)


def _pytorch(engine: Engine) -> Any:
    require_pytorch(f"the torch runtime (on {engine.device}, in {engine.precision})")
    from limner.pytorch import inference

    return inference


def _on_first_call(open_part: Callable[..., Callable[..., Any]], *arguments: object) -> Callable[..., Any]:
    """Return a function that opens the part when it is first called, from any thread, and then calls it."""
    lock, opened = Lock(), cache(partial(open_part, *arguments))

    def call(*inputs: object) -> Any:
        with lock:
            part = opened()
        return part(*inputs)

    return call


def _resolve_engine(engine: Engine, model: StoredModel) -> Engine:
    """Unless it is told otherwise, an exported model runs on the CPU in the precision of its export."""
    if engine.runtime in ("auto", "onnx") and engine.precision == "auto" and engine.device in ("auto", "cpu"):
        for precision in ("int8", "fp32"):
            exported = replace(engine, device="cpu", runtime="onnx", precision=precision)
            if model.exported_graph(f"backbone-{exported.variant}"):
                return exported
    return engine.resolved()


def image_graph(config: BackboneConfig, engine: Engine, model: StoredModel | None) -> Path:
    """Return the image tower's runnable graph: from an export, or else from the cache."""
    exported = model and model.exported_graph(f"backbone-{engine.variant}")
    label = f"{config.name} ({engine.variant})"
    key = f"image {engine.variant} {config.model_dump_json()}"
    return exported or cached_graph(label, key, partial(build.image_tower, config, engine, model))


def text_graph(config: BackboneConfig, engine: Engine) -> Path:
    """Return the text tower's runnable graph, from the cache."""
    label = f"the text tower of {config.name} ({engine.precision})"
    key = f"text {engine.precision} {config.name} {config.revision}"
    return cached_graph(label, key, partial(build.text_tower, config, engine))


def network_graph(model: StoredModel, part: str, precision: str) -> Path:
    """Return the runnable graph of a network's "encoder" or "decoder": from an export, or else the cache."""
    label = f"the {part} of {model.name} ({precision})"
    return model.exported_graph(part) or cached_graph(
        label, f"{part} {precision} {model.digest}", partial(build.network, model, part, precision)
    )


def aims_at(encoder: TextEncoder, texts: Sequence[str], pictures: int) -> list[Aim]:
    """Return the aim of each text, for a library of so many pictures."""
    return _aims(encoder, texts, encoder.cached_directions(texts), pictures)


def _embed_vocabulary(encoder: TextEncoder, entries: Sequence[str]) -> tuple[np.ndarray, list[Aim]]:
    directions = encoder.cached_directions(entries)
    return directions, _aims(encoder, entries, directions, TAGGING_AS_AMONG)


def _aims(encoder: TextEncoder, texts: Sequence[str], vectors: np.ndarray, pictures: int) -> list[Aim]:
    if (probe := open_tagger(encoder.config)[1]) is None:
        return [Aim(each, least_good=GOOD_IF_UNFITTED) for each in vectors]
    index = concept_index(encoder.config, encoder.engine)
    return [fitted_aim(*each, probe, index, pictures) for each in zip(vectors, texts, strict=True)]
