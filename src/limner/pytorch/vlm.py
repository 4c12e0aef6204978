"""Runs a vision-language model from the Hugging Face hub. None of the repository's own code is run."""

import json
import logging
import math
import re
import zlib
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

from limner.config import Decoding, Kind
from limner.drafts import Draft, Drafts
from limner.encoder.images import Embedding, Frames
from limner.english.phrases import split_parts
from limner.english.templates import PROMPTS
from limner.english.wording import WordRules
from limner.environment import Engine
from limner.errors import ModelError, UsageError, first_line
from limner.media.images import fit_frames
from limner.networks.quiet import quiet_transformers
from limner.observation import Observation
from limner.options import CaptionOptions
from limner.pytorch.inference import DTYPES, pick_device
from limner.pytorch.int8 import has_fast_low_precision, quantise_linears
from limner.store.model_folder import CONFIG, HUB_MODELS
from limner.writers.network import sampling_seed

log = logging.getLogger(__name__)

_LONGEST_SIDE = 1024
_MOST_TOKENS = 256
_CANDIDATES = 50
_TOKENS_A_SENTENCE = 32


class VisionLanguageModel:
    """It has its own image tower inside, so it is given frames where other models get embeddings."""

    kind: Kind = "video"
    frames = 4
    has_check = False
    side_needed = fitting = _LONGEST_SIDE

    def __init__(self, name: str, folder: Path, engine: Engine, fastest: bool = False) -> None:
        """With `fastest`, a CPU that is quicker in bf16 and int8 uses those, whatever the precision."""
        if (
            engine.runtime in ("onnx", "openvino")
            or engine.precision == "int8"
            or engine.quality != "default"
        ):
            raise UsageError(
                f"{name} runs in PyTorch, at one quality; leave out --runtime, --quality and int8"
            )
        self.name, self._folder, self.writer = name, folder, self
        self.engine = replace(engine, runtime="torch").resolved()
        self._type = json.loads((folder / CONFIG).read_bytes()).get("model_type")
        # Other architectures may read a layer's weights themselves, or bear 8 bits less well.
        is_known = self._type in ("smolvlm", "idefics3")
        self._is_quantised = fastest and is_known and self.engine.device == "cpu" and has_fast_low_precision()
        if self._is_quantised:
            self.engine = replace(self.engine, precision="bf16")
        self._parts: tuple[Any, Any] | None = None
        self._lock = Lock()  # Sampling uses PyTorch's global random state, so calls take turns.

    def check(self, options: CaptionOptions) -> None:
        if options.style is not None:
            raise UsageError(f"{self.name} has no styles; ask for one in --prompt")
        if options.check:
            raise UsageError(f"{self.name} has no check; leave out --check, or use mfeam")
        if options.gender and options.prompt is not None:
            raise UsageError(f"{self.name} answers a --prompt in its own words; leave out --gender")
        if options.seed >= 2**32:
            raise UsageError(f"{self.name} needs a --seed below {2**32}")
        if options.keywords:
            raise UsageError(f"{self.name} gives no keywords; ask for them in --prompt, or use mfeam")

    def observe(self, items: Sequence[Frames | Embedding]) -> list[Observation]:
        return list(map(Observation, items))

    def keywords(self, seen: Observation, options: CaptionOptions) -> tuple[str, ...]:
        return ()  # `check` refuses to be asked for any.

    def write(self, seen: Sequence[Observation], options: CaptionOptions) -> list[Drafts]:
        """An answer to the user's own prompt is left as it is."""
        decoding = Decoding(check=options.prompt is None and options.check is None)
        with self._lock, quiet_transformers():
            found = [self._describe(each.frames.pixels, options, *self.load()) for each in seen]
        return [Drafts(each, self.name, decoding, fixed=len(options.prefix.split())) for each in found]

    def continue_answers(
        self,
        pictures: Sequence[Image.Image],
        prompts: Sequence[str],
        openings: Sequence[str],
        sentences: Sequence[int],
    ) -> list[Draft]:
        """Answer a prompt about each picture, greedily and as one batch.

        Return what follows each opening, up to its number of `sentences`.
        """
        with self._lock, quiet_transformers(), torch.inference_mode():
            processor, model = self.load()
            texts = [_chat(processor, 1, *each) for each in zip(prompts, openings, strict=True)]
            images = [[Image.fromarray(fit_frames([each], self.fitting)[0])] for each in pictures]
            inputs = processor(
                text=texts, images=images, padding=True, padding_side="left", return_tensors="pt"
            ).to(model.device, model.dtype)
            start = inputs["input_ids"].shape[1]

            def has_said_enough(sequences: Tensor, *_: object, **__: object) -> Tensor:
                written = processor.batch_decode(sequences[:, start:])
                counts = [len(re.findall(r"\D[.!?]\"?(?:\s|$)", each)) for each in written]
                return torch.tensor(np.greater_equal(counts, sentences), device=sequences.device)

            most = _TOKENS_A_SENTENCE * max(sentences)
            generated = _generate(
                model, inputs, do_sample=False, max_new_tokens=most, stopping_criteria=[has_said_enough]
            )
        answers = []
        for tokens, row in generated:
            is_written = tokens != model.generation_config.pad_token_id
            text = processor.decode(tokens, skip_special_tokens=True)
            answers.append(_as_draft(text, row[is_written].mean().nan_to_num()))
        return answers

    def load(self) -> tuple[Any, Any]:
        """Return the processor and the model, which the first call downloads and loads."""
        with quiet_transformers():
            self._parts = self._parts or self._load()
        return self._parts

    def fingerprint(self) -> str:
        return f"{self._folder.name} {json.loads((self._folder / CONFIG).read_bytes())}"

    def _load(self) -> tuple[Any, Any]:
        import transformers

        source = HUB_MODELS.get(self.name, self.name)
        where = {"trust_remote_code": False} | (
            {} if Path(source).is_dir() else {"revision": self._folder.name}
        )
        # Some of these models overflow in fp16.
        precision = "bf16" if self.engine.precision == "fp16" else self.engine.precision

        def load(**more: bool) -> tuple[Any, Any]:
            # SmolVLM2's own processor needs torchvision for videos. For frames, its parent's does the same.
            is_smolvlm2 = self._type == "smolvlm"
            processor = transformers.Idefics3Processor if is_smolvlm2 else transformers.AutoProcessor
            return (
                processor.from_pretrained(source, **where, **more),
                transformers.AutoModelForImageTextToText.from_pretrained(
                    source, use_safetensors=True, dtype=DTYPES[precision], **where, **more
                ),
            )

        parts = None
        try:
            with suppress(OSError, ValueError, TypeError):  # It is not, or not wholly, in the cache.
                parts = load(local_files_only=True)
            if not (parts or Path(source).is_dir()):
                log.info("Downloading %s, once", source)
            processor, model = parts or load()
            # Splitting a picture into 17 tiles helps with small print, but takes most of the time.
            processor.image_processor.do_image_splitting = False
        except Exception as error:  # transformers raises nearly every type, ImportError among them.
            raise ModelError(
                f"{self.name}: it does not load as an image-text-to-text model ({first_line(error)})"
            ) from error
        if self._is_quantised:
            quantise_linears(model)
        return processor, model.to(pick_device(self.engine.device))

    def _describe(
        self, frames: np.ndarray, options: CaptionOptions, processor: Any, model: Any
    ) -> list[Draft]:
        pictures = [Image.fromarray(frame) for frame in frames]
        prefix = options.prefix.strip()
        asked = (
            PROMPTS["image" if len(frames) == 1 else "video"] if options.prompt is None else options.prompt
        )
        try:
            text = _chat(processor, len(pictures), asked, prefix)
            inputs = processor(text=text, images=pictures, return_tensors="pt").to(model.device, model.dtype)
        except ValueError as error:
            raise UsageError(f"{self.name} cannot take this prompt ({first_line(error)})") from None
        start = inputs["input_ids"].shape[1]
        ends = np.atleast_1d(model.generation_config.eos_token_id).tolist()
        rules = options.all_rules
        constraint = _WordRulesProcessor(rules, processor.tokenizer, prefix, start, ends)
        sampling = {"temperature": options.temperature, "top_k": _CANDIDATES} if options.sample else {}
        with (
            torch.inference_mode(),
            torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []),
        ):
            torch.manual_seed(sampling_seed(options.seed, zlib.crc32(frames.tobytes())))
            generated = _generate(
                model,
                inputs,
                **sampling,
                do_sample=options.sample,
                num_beams=1 if options.sample else max(options.beam or 1, options.count),
                num_return_sequences=options.count,
                max_new_tokens=max(_MOST_TOKENS, 2 * options.min_words),
                logits_processor=[constraint] if rules else [],
            )
        candidates = []
        for ids, row in generated:
            tokens = ids.tolist()
            length = next((place + 1 for place, token in enumerate(tokens) if token in ends), len(tokens))
            if text := constraint.text_of(tokens[:length]):
                candidates.append(_as_draft(text, row[:length].mean()))
        return candidates


def _generate(model: Any, inputs: Any, **settings: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """Return the new tokens of each answer, with their log probabilities."""
    output = model.generate(
        **inputs, **settings, use_cache=True, return_dict_in_generate=True, output_logits=True
    )
    beams = getattr(output, "beam_indices", None)
    scores = model.compute_transition_scores(output.sequences, output.logits, beams, normalize_logits=True)
    return zip(output.sequences[:, inputs["input_ids"].shape[1] :], scores.float(), strict=True)


def _as_draft(text: str, mean_log_probability: Tensor) -> Draft:
    return Draft(split_parts(text), math.exp(mean_log_probability), is_scored=False)


def _chat(processor: Any, pictures: int, prompt: str, opening: str) -> str:
    """Write out a question about some pictures, and the first words of its answer."""
    content = [*[{"type": "image"}] * pictures, {"type": "text", "text": prompt}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    return text + (" " if opening and not text[-1].isspace() else "") + opening


class _WordRulesProcessor:
    """A logits processor that makes transformers' own search follow the rules on words."""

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
