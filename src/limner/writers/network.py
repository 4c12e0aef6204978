"""Writes captions for embeddings: it turns options into a search, and the search's tokens into words."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np

from limner.captions import Candidate, Word, Wordings
from limner.concepts.evidence import Evidence
from limner.concepts.index import ConceptIndex
from limner.concepts.word_probe import WordProbe
from limner.config import END, START, Decoding
from limner.encoder.images import Embedding, stack_clips
from limner.encoder.texts import TextEncoder
from limner.english.concepts import Concept
from limner.english.phrases import Part, as_text
from limner.english.wording import WordRules, as_sentence, normalize, with_capitals_of, with_names
from limner.english.words import BARRED, HEARD
from limner.errors import UsageError
from limner.options import CaptionOptions
from limner.review.check import Check
from limner.review.clips import ClipCheck
from limner.store.model_folder import WORD_PROBE, StoredModel
from limner.store.tokenizer import CaptionTokenizer
from limner.writers.copying import expand, spell
from limner.writers.search import Hypothesis, Steering, Stepper, search

_CANDIDATES = 5  # The check, and reranking, choose among this many captions.
_MATCH_WEIGHT = 10  # In reranking, the cosine with the picture counts this much against log confidence.

# A network, in any runtime, takes each feature as [items, frames, ...] and encodes them for a search.
Network = Callable[[Mapping[str, np.ndarray]], Stepper]


class _Draft(NamedTuple):
    """A caption as the network wrote it."""

    text: str
    parts: list[Part]
    confidence: float


class Decoder:
    """The words of one stored model. With a `text_encoder`, it reranks them by their match to the picture."""

    def __init__(
        self,
        model: StoredModel,
        network: Network,
        index: Callable[[], ConceptIndex],
        text_encoder: TextEncoder | None = None,
    ) -> None:
        self.model, self._network, self._index, self._text_encoder = model, network, index, text_encoder

    def decode(self, embeddings: Sequence[Embedding], options: CaptionOptions) -> list[Wordings]:
        """Return each embedding's captions, best first. There are none if the options allow none."""
        # A rule changes which beams survive even where the best caption keeps it. So the first search has no
        # rules, and only the pictures whose captions break one are searched again.
        results = self._decode(embeddings, options.without_rules())
        rules = replace(options.word_rules, no_repeat=bool(options.no_repeat))
        again = [
            at
            for at, found in enumerate(results)
            if rules and not all(rules.is_kept_by(each.text) for each in found.candidates)
        ]
        if again:
            for at, found in zip(again, self._decode([embeddings[at] for at in again], options), strict=True):
                results[at] = found
        return results

    def _decode(self, embeddings: Sequence[Embedding], options: CaptionOptions) -> list[Wordings]:
        model = self.model.config.model
        decoding = options.applied_to(self.model.config.decoding)
        if decoding.check and model.kind == "video":  # A clip's likeliest captions are too short to cut.
            decoding = decoding.model_copy(update={"length_penalty": 1.2})
        features = stack_clips([each.features for each in embeddings], model.inputs, model.frames)
        evidence = [self.evidence(each) for each in embeddings]
        offered: list[list[Concept]] = [[] for _ in embeddings]
        if scores := [each.scores for each in evidence if each]:
            offered, features["concepts"] = self._index().offer(np.stack(scores), model.concepts)

        steering = self._steering(embeddings, offered, options, decoding)
        found = search(self._network(features), decoding, steering)

        fixed = len(self.as_trained(options.prefix).split())
        results = []
        for embedding, hypotheses, concepts, shown in zip(embeddings, found, offered, evidence, strict=True):
            drafts = [self._draft(each, steering.opening, concepts) for each in hypotheses]
            check = (
                (ClipCheck if model.kind == "video" else Check)(shown, options.gender, fixed)
                if shown and shown.probe
                else None
            )
            candidates = _candidates(self._rerank(drafts, embedding), check, options, decoding)
            results.append(Wordings(candidates[: options.count], check.evidence.form.name if check else None))
        return results

    def evidence(self, embedding: Embedding) -> Evidence | None:
        """Return what a picture supports, or None if the model reads no concepts."""
        return (
            Evidence(embedding.vector, self._index(), self._probe, embedding.is_blank)
            if self.model.config.model.concepts
            else None
        )

    @property
    def styles(self) -> list[str]:
        return list(self.model.tokenizer.styles)

    def as_trained(self, text: str) -> str:
        """Write text as the model learned it. One that shows sentences has learned them in lower case."""
        return normalize(text) if self.model.config.decoding.sentences else text.strip()

    @cached_property
    def _probe(self) -> WordProbe | None:
        return WordProbe(self.model.read_weights(WORD_PROBE)) if self.model.config.decoding.check else None

    def _steering(
        self,
        embeddings: Sequence[Embedding],
        offered: list[list[Concept]],
        options: CaptionOptions,
        decoding: Decoding,
    ) -> Steering:
        barred = BARRED if self._probe else frozenset()
        if self._probe and self.model.config.model.kind == "video" and decoding.style is None:
            barred |= HEARD
        rules = replace(options.word_rules, barred=barred)
        choices = _CANDIDATES if self._text_encoder else 1
        if decoding.check and not options.sample:
            choices = max(choices, min(decoding.beam, _CANDIDATES))
        seeds = [sampling_seed(options.seed, each.checksum) for each in embeddings]
        return replace(
            steer(self.model.tokenizer, decoding, rules, self.as_trained(options.prefix), offered),
            count=max(options.count, choices),
            seeds=seeds if options.sample else None,
            temperature=options.temperature,
            # Drafts need not be the very best, and stopping early saves a third of the steps.
            lookahead=1 if decoding.check else None,
        )

    def _draft(self, found: Hypothesis, opening: tuple[int, ...], offered: Sequence[Concept]) -> _Draft:
        tokenizer = self.model.tokenizer
        pieces = expand(tokenizer, opening + found.tokens, offered)
        text = tokenizer.decode(list(chain(*pieces)))
        scores: list[list[float]] = [[] for _ in text.split()]
        for at, score in enumerate(found.log_probabilities, len(opening)):
            # A token belongs to the last word that it touches, which is found by decoding up to that token.
            if pieces[at] != [END] and (
                words := len(tokenizer.decode(list(chain(*pieces[: at + 1]))).split())
            ):
                scores[min(words, len(scores)) - 1].append(score)
        return _Draft(text, list(map(Part, text.split(), map(tuple, scores))), found.confidence)

    def _rerank(self, drafts: list[_Draft], embedding: Embedding) -> list[_Draft]:
        if not (self._text_encoder and drafts):
            return drafts
        texts = [self.as_trained(each.text) for each in drafts]
        matches = self._text_encoder.directions(texts) @ embedding.vector
        scores = np.log([each.confidence for each in drafts]) + _MATCH_WEIGHT * matches
        return [drafts[at] for at in np.argsort(-scores, kind="stable")]


def _candidates(
    drafts: list[_Draft], check: Check | None, options: CaptionOptions, decoding: Decoding
) -> list[Candidate]:
    if not (check and drafts):
        return [_show(each, None, options, decoding) for each in drafts]
    if not decoding.check:
        return [_show(each, check.support(check.rate(each.parts)), options, decoding) for each in drafts]
    written, rules = [each.parts for each in drafts], options.word_rules
    if options.sample:
        sentences = [check.best([each], rules, 1)[0] for each in written]
    else:
        sentences = check.best(written, rules, options.count)
    candidates = []
    for parts in sentences:
        # The confidence is that of the tokens that are left or, if the network wrote none, the support.
        scores, support = [score for each in parts for score in each.scores], check.support(parts)
        confidence = math.exp(fmean(scores)) if scores else support
        candidates.append(_show(_Draft(as_text(parts), parts, confidence), support, options, decoding))
    return candidates


def _show(draft: _Draft, support: float | None, options: CaptionOptions, decoding: Decoding) -> Candidate:
    text = as_sentence(with_names(decoding.names, draft.text)) if decoding.sentences else draft.text
    text = with_capitals_of(options.prefix, text)
    # The last word of a name carries the probability of the whole.
    scores = [score for each in draft.parts for score in [0.0] * each.text.count(" ") + [sum(each.scores)]]
    words = tuple(map(Word, text.split(), map(math.exp, scores)))
    return Candidate(text, draft.confidence, words=words, support=support)


def steer(
    tokenizer: CaptionTokenizer,
    decoding: Decoding,
    rules: WordRules | None = None,
    prefix: str = "",
    offered: Sequence[Sequence[Concept]] = (),
) -> Steering:
    """Express a style, a prefix and rules on words in the tokens that a search works with.

    `offered` has the concepts that each item may copy.
    """
    prefix_tokens = tokenizer.encode([prefix])[0] if prefix else []
    rules = replace(rules or WordRules(), no_repeat=decoding.no_repeat)
    ends_on_word = prefix[-1:].lower() != prefix[-1:].upper()  # Scripts without capitals may have no spaces.

    def allows(item: int, tokens: list[int]) -> bool:
        if ends_on_word and len(tokens) == 1 and _lengthens_word(tokenizer, tokens[0]):
            return False
        text = spell(tokenizer, prefix_tokens + tokens, offered[item] if offered else ())
        if tokens[-1] >= len(tokenizer):  # A copied name may add several words at once.
            return rules.allows_each_word(text)
        return rules.allows(text, ends=tokens[-1] == END)

    return Steering(
        opening=(start_token(tokenizer, decoding.style), *prefix_tokens),
        reserved=tokenizer.reserved,
        allows=allows if rules or ends_on_word else None,
        may_end_early=rules.max_words is not None,
    )


def _lengthens_word(tokenizer: CaptionTokenizer, token: int) -> bool:
    is_text = token != END and token < len(tokenizer)
    return is_text and (tokenizer.continues_word(token) or tokenizer.decode([token]).startswith(("'", "-")))


def start_token(tokenizer: CaptionTokenizer, style: str | None) -> int:
    """Return the token that starts a caption in a style. Raises UsageError if the model lacks the style."""
    if style is not None and style not in tokenizer.styles:
        raise UsageError(f"the model has no style {style!r}; it has {', '.join(tokenizer.styles) or 'none'}")
    return START if style is None else tokenizer.styles[style]


def sampling_seed(seed: int, checksum: int) -> int:
    """Mix in the item's checksum, so that its samples do not depend on its place in a batch."""
    return seed << 32 | checksum
