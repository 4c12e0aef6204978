"""The runtime of a vision-language model from the Hugging Face hub. No code of the repository's is run."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from limner.captions import Candidate, CaptionOptions
from limner.config import Kind
from limner.errors import MediaError, ModelError, UsageError, first_line
from limner.media.reader import read_media
from limner.runtimes.backbones import quiet_transformers
from limner.runtimes.devices import pick_device
from limner.runtimes.engine import Engine
from limner.runtimes.pytorch import DTYPES
from limner.runtimes.runtime import Content
from limner.runtimes.stored import seed_for
from limner.store.model_folder import CONFIG, HUB_MODELS
from limner.wording import WordRules

_PROMPTS = {
    "image": "Describe this image in less than ten words.",
    "video": "Describe this video in less than ten words.",
}
_LONGEST_SIDE = 1024
_MOST_TOKENS = 256
_CANDIDATES = 50


class VlmRuntime:
    kind: Kind = "video"
    frames = 4
    side_needed = _LONGEST_SIDE

    def __init__(self, name: str, folder: Path, engine: Engine) -> None:
        if engine.runtime == "onnx" or engine.precision == "int8" or engine.quality != "default":
            raise UsageError(
                f"{name} runs in PyTorch, at one quality; leave out --runtime, --quality and int8"
            )
        self.name, self._folder = name, folder
        self.engine = replace(engine, runtime="torch").settled()
        self._parts: tuple[Any, Any] | None = None
        self._turn = Lock()  # sampling uses PyTorch's one random state

    def fit(self, frames: Sequence[Image.Image]) -> np.ndarray:
        scale = min(1, _LONGEST_SIDE / max(frames[0].size))
        # Processors take a side of 1 or 3 for the colours.
        width, height = (max(4, round(side * scale)) for side in frames[0].size)
        return np.stack([np.asarray(frame.resize((width, height))) for frame in frames])

    def check(self, options: CaptionOptions) -> None:
        if options.style is not None:
            raise UsageError(f"{self.name} has no styles; ask for one in --prompt")

    def describe(self, items: Sequence[Content], options: CaptionOptions) -> list[list[Candidate]]:
        with self._turn, quiet_transformers():
            self._parts = self._parts or self._load()
            return [
                self._describe(item, options, *self._parts) for item in items if isinstance(item, np.ndarray)
            ]

    def read_cached(self, paths: Sequence[Path]) -> Iterator[np.ndarray | MediaError]:
        for path in paths:
            try:
                yield self.fit(read_media(path, self.frames, self.side_needed).frames)
            except MediaError as error:
                yield error

    def fingerprint(self) -> str:
        return f"{self._folder.name} {json.loads((self._folder / CONFIG).read_bytes())}"

    def _load(self) -> tuple[Any, Any]:
        import transformers

        source = HUB_MODELS.get(self.name, self.name)
        where = {"trust_remote_code": False} | (
            {} if Path(source).is_dir() else {"revision": self._folder.name}
        )
        precision = "bf16" if self.engine.precision == "fp16" else self.engine.precision  # some overflow fp16

        def load(**more: bool) -> tuple[Any, Any]:
            return (
                transformers.AutoProcessor.from_pretrained(source, **where, **more),
                transformers.AutoModelForImageTextToText.from_pretrained(
                    source, use_safetensors=True, dtype=DTYPES[precision], **where, **more
                ),
            )

        parts = None
        with suppress(OSError, ValueError):
            parts = load(local_files_only=True)
        try:
            processor, model = parts or load()
        except Exception as error:
            raise ModelError(
                f"{self.name}: it does not load as an image-text-to-text model ({first_line(error)})"
            ) from error
        if getattr(processor.image_processor, "do_image_splitting", False):
            processor.image_processor.do_image_splitting = (
                False  # 17 tiles a picture, for the sake of small print
            )
        return processor, model.to(pick_device(self.engine.device))

    def _describe(
        self, frames: np.ndarray, options: CaptionOptions, processor: Any, model: Any
    ) -> list[Candidate]:
        pictures, prefix = [Image.fromarray(frame) for frame in frames], options.prefix.strip()
        asked = (
            _PROMPTS["image" if len(frames) == 1 else "video"] if options.prompt is None else options.prompt
        )
        content = [*({"type": "image"} for _ in pictures), {"type": "text", "text": asked}]
        try:
            text = processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
            text += (" " if prefix and not text[-1].isspace() else "") + prefix
            inputs = processor(text=text, images=pictures, return_tensors="pt").to(model.device, model.dtype)
        except ValueError as error:
            raise UsageError(f"{self.name} cannot take this prompt ({first_line(error)})") from None
        start, ends = (
            inputs["input_ids"].shape[1],
            np.atleast_1d(model.generation_config.eos_token_id).tolist(),
        )
        rules = replace(options.word_rules, no_repeat=bool(options.no_repeat))
        guard = _Guard(rules, processor.tokenizer, prefix, start, ends)
        sampling = {"temperature": options.temperature, "top_k": _CANDIDATES} if options.sample else {}
        with (
            torch.inference_mode(),
            torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []),
        ):
            torch.manual_seed(seed_for(frames, options.seed))
            output = model.generate(
                **inputs,
                **sampling,
                do_sample=options.sample,
                num_beams=1 if options.sample else max(options.beam or 1, options.count),
                num_return_sequences=options.count,
                max_new_tokens=max(_MOST_TOKENS, 2 * options.min_words),
                logits_processor=[guard] if rules else [],
                return_dict_in_generate=True,
                output_logits=True,
            )
            beams = getattr(output, "beam_indices", None)
            scores = model.compute_transition_scores(
                output.sequences, output.logits, beams, normalize_logits=True
            )
        candidates = []
        for tokens, row in zip(output.sequences[:, start:].tolist(), scores.float(), strict=True):
            length = next((place + 1 for place, token in enumerate(tokens) if token in ends), len(tokens))
            if text := guard.text_of(tokens[:length]):
                candidates.append(Candidate(text, math.exp(row[:length].mean())))
        return candidates


class _Guard:
    """Holds transformers' own search to the rules for words."""

    def __init__(self, rules: WordRules, tokenizer: Any, prefix: str, start: int, ends: list[int]) -> None:
        self.rules, self.tokenizer, self.prefix, self.start, self.ends = rules, tokenizer, prefix, start, ends

    def text_of(self, tokens: list[int]) -> str:
        return " ".join((self.prefix + self.tokenizer.decode(tokens, skip_special_tokens=True)).split())

    def __call__(self, sequences: Tensor, scores: Tensor) -> Tensor:
        allowed = torch.zeros_like(scores, dtype=torch.bool)
        for row, (written, likely) in enumerate(
            zip(sequences[:, self.start :].tolist(), scores.topk(_CANDIDATES).indices.tolist(), strict=True)
        ):
            fitting = [
                token
                for token in {*likely, *self.ends}
                if self.rules.allows(self.text_of([*written, token]), ends=token in self.ends)
            ]
            allowed[row, fitting or self.ends] = True
        return scores.masked_fill(~allowed, -torch.inf)
