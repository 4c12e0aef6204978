"""Writes captions for embeddings: it turns options into a search, and the search's tokens into words."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from limner.captions import Candidate, Word
from limner.config import END, START, Decoding
from limner.decoding.options import CaptionOptions
from limner.decoding.search import Hypothesis, Steering, Stepper, search
from limner.decoding.wording import WordRules, as_sentence, normalize
from limner.encoder.images import Embedding, stack_clips
from limner.encoder.texts import TextEncoder
from limner.errors import UsageError
from limner.store.graphs import open_session
from limner.store.model_folder import StoredModel
from limner.store.tokenizer import CaptionTokenizer

_CANDIDATES_TO_RERANK = 5
_MATCH_WEIGHT = 10  # In reranking, the cosine with the picture counts this much against log confidence.

# A network, in any runtime, takes each feature as [items, frames, ...] and encodes them for a search.
Network = Callable[[Mapping[str, np.ndarray]], Stepper]


class Decoder:
    """The words of one stored model. With a `text_encoder`, it reranks them by their match to the picture."""

    def __init__(self, model: StoredModel, network: Network, text_encoder: TextEncoder | None = None) -> None:
        self.model, self._network, self._text_encoder = model, network, text_encoder

    def decode(self, embeddings: Sequence[Embedding], options: CaptionOptions) -> list[list[Candidate]]:
        """Return each embedding's captions, best first. There are none if the options allow none."""
        config = self.model.config
        decoding = options.applied_to(config.decoding)
        steering = replace(
            steer(self.model.tokenizer, decoding, options.word_rules, self.as_trained(options.prefix)),
            count=max(options.count, _CANDIDATES_TO_RERANK if self._text_encoder else 1),
            seeds=[sampling_seed(options.seed, each.checksum) for each in embeddings]
            if options.sample
            else None,
            temperature=options.temperature,
        )
        features = stack_clips(
            [each.features for each in embeddings], config.model.inputs, config.model.frames
        )
        found = search(self._network(features), decoding, steering)
        ranked = (self._rerank(*pair, steering) for pair in zip(found, embeddings, strict=True))
        return [[self._show(each, steering, decoding) for each in best[: options.count]] for best in ranked]

    def as_trained(self, text: str) -> str:
        """Write text as the model learned it. One that shows sentences has learned them in lower case."""
        return normalize(text) if self.model.config.decoding.sentences else text.strip()

    def _rerank(self, found: list[Hypothesis], embedding: Embedding, steering: Steering) -> list[Hypothesis]:
        if not (self._text_encoder and found):
            return found
        texts = [self.model.tokenizer.decode(steering.opening + each.tokens) for each in found]
        matches = dict(zip(found, self._text_encoder.directions(texts) @ embedding.vector, strict=True))
        return sorted(found, key=lambda each: -math.log(each.confidence) - _MATCH_WEIGHT * matches[each])

    def _show(self, found: Hypothesis, steering: Steering, decoding: Decoding) -> Candidate:
        tokenizer = self.model.tokenizer
        tokens = steering.opening + found.tokens
        text = as_sentence(tokenizer.decode(tokens)) if decoding.sentences else tokenizer.decode(tokens)
        # A token belongs to the last word that it touches, which is found by decoding up to that token.
        scores = [0.0] * len(text.split())
        for length, score in enumerate(found.log_probabilities, len(steering.opening) + 1):
            if tokens[length - 1] != END and (words := len(tokenizer.decode(tokens[:length]).split())):
                scores[min(words, len(scores)) - 1] += score
        return Candidate(text, found.confidence, words=tuple(map(Word, text.split(), map(math.exp, scores))))


class OnnxNetwork:
    """Runs a captioning network's two graphs in ONNX Runtime."""

    def __init__(self, encoder: Path, decoder: Path, vocabulary: int) -> None:
        self.encoder, self.decoder = open_session(encoder), open_session(decoder)
        self.vocabulary = vocabulary

    def __call__(self, features: Mapping[str, np.ndarray]) -> "OnnxStepper":
        inputs = {name: values.astype(np.float32) for name, values in features.items()}
        return OnnxStepper(self, self.encoder.run(None, inputs))


class OnnxStepper:
    """A `Stepper` that feeds the decoder graph its memory of the items, and its cache of their words."""

    def __init__(self, network: OnnxNetwork, memory: list[np.ndarray]) -> None:
        self.items = len(memory[0])
        self._network = network
        self._memory = {f"memory_{index}": values for index, values in enumerate(memory)}
        self._cache = {
            each.name: np.zeros((self.items, each.shape[1], 0, each.shape[3]), np.float32)
            for each in network.decoder.get_inputs()
            if each.name.startswith("past_")
        }
        self._beams = 1
        # An export from format version 1 gives only its `count` likeliest tokens, so it is asked for all.
        self._gives_distribution = network.decoder.get_outputs()[-1].name == "log_probabilities"
        self._count = np.array([0 if self._gives_distribution else network.vocabulary], np.int64)

    def advance(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        rows = (parents + self._beams * np.arange(self.items)[:, None]).ravel()
        step = {"tokens": tokens.reshape(-1, 1), "rows": rows.astype(np.int64), "count": self._count}
        scores, ids, *cache = self._network.decoder.run(None, step | self._memory | self._cache)
        distribution = (
            cache.pop() if self._gives_distribution else np.take_along_axis(scores, ids.argsort(), 1)
        )
        self._cache = dict(zip(self._cache, cache, strict=True))
        self._beams = tokens.shape[1]
        return distribution.reshape(*tokens.shape, -1)


def steer(
    tokenizer: CaptionTokenizer, decoding: Decoding, rules: WordRules | None = None, prefix: str = ""
) -> Steering:
    """Express a style, a prefix and rules on words in the tokens that a search works with."""
    prefix_tokens = tokenizer.encode([prefix])[0] if prefix else []
    rules = replace(rules or WordRules(), no_repeat=decoding.no_repeat)

    def allows(tokens: list[int]) -> bool:
        return rules.allows(tokenizer.decode(prefix_tokens + tokens), ends=tokens[-1] == END)

    return Steering(
        opening=(start_token(tokenizer, decoding.style), *prefix_tokens),
        reserved=tokenizer.reserved,
        allows=allows if rules else None,
        may_end_early=rules.max_words is not None,
    )


def start_token(tokenizer: CaptionTokenizer, style: str | None) -> int:
    """Return the token that starts a caption in a style. Raises UsageError if the model lacks the style."""
    if style is not None and style not in tokenizer.styles:
        raise UsageError(f"the model has no style {style!r}; it has {', '.join(tokenizer.styles) or 'none'}")
    return START if style is None else tokenizer.styles[style]


def sampling_seed(seed: int, checksum: int) -> int:
    """Mix in the item's checksum, so that its samples do not depend on its place in a batch."""
    return seed << 32 | checksum
