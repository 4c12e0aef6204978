"""Drafts captions with a network: it turns options into a search, and the search's tokens into words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from limner.concepts.reviewer import Reviewer
from limner.concepts.word_probe import WordProbe
from limner.config import END, START, Decoding
from limner.drafts import Draft, Drafts
from limner.encoder.images import Embedding, stack_clips
from limner.encoder.texts import TextEncoder
from limner.english.concepts import Concept
from limner.english.phrases import Part, split_parts
from limner.english.wording import WordRules, normalize
from limner.english.words import BARRED, HEARD
from limner.errors import UsageError
from limner.observation import Observation, match_together
from limner.options import CaptionOptions
from limner.store.model_folder import StoredModel
from limner.store.tokenizer import CaptionTokenizer
from limner.writers.copying import expand, spell, spell_roughly
from limner.writers.search import Hypothesis, Steering, Stepper, search

_CANDIDATES = 5  # The check, and reranking, choose among this many captions.
_ENOUGH_TOKENS = 10
_FEW_SPARE = 4  # The built-in rules seldom refuse a token.
_MATCH_WEIGHT = 10  # In reranking, the cosine with the picture counts this much against log confidence.

# A network, in any runtime, takes each feature as [items, frames, ...] and encodes them for a search.
Network = Callable[[Mapping[str, np.ndarray]], Stepper]


class NetworkWriter:
    """Drafts with one stored model. With a `text_encoder`, it ranks them by their match to the picture."""

    def __init__(
        self,
        model: StoredModel,
        network: Network,
        text_encoder: TextEncoder | None = None,
        probe: WordProbe | None = None,
        reviewer: Reviewer | None = None,
    ) -> None:
        self.model, self._network, self._text_encoder = model, network, text_encoder
        self._probe, self._reviewer = probe, reviewer

    def write(self, seen: Sequence[Observation], options: CaptionOptions) -> list[Drafts]:
        if not options.all_rules:
            return self._write(seen, options)

        def under_rules(each: Observation) -> Drafts:
            return self._write([each], options)[0]

        # A rule changes which beams survive even where the best caption keeps it. So the first search has no
        # rules, and the review asks for another only if a caption breaks one.
        found = zip(self._write(seen, options.without_rules()), seen, strict=True)
        return [replace(drafts, under_rules=partial(under_rules, each)) for drafts, each in found]

    def _write(self, seen: Sequence[Observation], options: CaptionOptions) -> list[Drafts]:
        model = self.model.config.model
        decoding = options.applied_to(self.model.config.decoding)
        if decoding.check and model.kind == "video" and not self.model.tokenizer.phrase:
            # Its likeliest captions are too short to cut.
            decoding = decoding.model_copy(update={"length_penalty": 1.2})
        # Each style is another opinion of the picture. One search finds them all, with a row for each.
        styles = [decoding.style]
        if decoding.check and decoding.style in (None, decoding.long_style) and not options.sample:
            styles = list(dict.fromkeys([decoding.style, None, *decoding.draft_styles]))
        features = stack_clips([each.embedded.features for each in seen], model.inputs, model.frames)
        of_items: list[list[Concept]] = [[] for _ in seen]
        if model.concepts:
            scores = np.stack([each.scores for each in match_together(seen)])
            of_items, features["concepts"] = seen[0].match.index.offer(scores, model.concepts)
        stepper = self._network(features)
        stepper.keep(np.arange(len(seen)).repeat(len(styles)))
        offered = [each for each in of_items for _ in styles]

        embeddings = [each.embedded for each in seen for _ in styles]
        steering = self._steering(embeddings, offered, options, decoding)
        starts = [start_token(self.model.tokenizer, each) for each in styles] * len(seen)
        found = zip(search(stepper, decoding, replace(steering, starts=starts)), offered, strict=True)

        fixed = len(self.as_trained(options.prefix).split())
        is_long = decoding.style is not None and decoding.style == decoding.long_style
        results = []
        for each in seen:
            drafts = [
                self._draft(hypothesis, steering.opening, concepts, style)
                for style, (hypotheses, concepts) in zip(styles, found, strict=False)
                for hypothesis in hypotheses
            ]
            if not (decoding.check and self._reviewer):  # The text tower tells a reviewer nothing new.
                drafts = self._rerank(drafts, each.embedded)
            results.append(
                Drafts(drafts, self.model.name, decoding, self._probe, self._reviewer, is_long, fixed)
            )
        return results

    @property
    def styles(self) -> list[str]:
        return list(self.model.tokenizer.styles)

    def as_trained(self, text: str) -> str:
        """Write text as the model learned it. One that shows sentences has learned them in lower case."""
        return normalize(text) if self.model.config.decoding.sentences else text.strip()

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
        # The reviewer seldom keeps more of a default caption than this, so the search need not go on.
        phrase, may_stop = self.model.tokenizer.phrase, decoding.check and decoding.style is None
        stop = (phrase, _ENOUGH_TOKENS) if phrase and may_stop and not options.min_words else None
        seeds = [sampling_seed(options.seed, each.checksum) for each in embeddings]
        return replace(
            steer(self.model.tokenizer, decoding, rules, self.as_trained(options.prefix), offered),
            count=max(options.count, choices),
            seeds=seeds if options.sample else None,
            temperature=options.temperature,
            # Drafts need not be the very best, and stopping early saves a third of the steps.
            lookahead=1 if decoding.check else None,
            stop=stop,
        )

    def _draft(
        self, found: Hypothesis, opening: tuple[int, ...], offered: Sequence[Concept], style: str | None
    ) -> Draft:
        tokenizer = self.model.tokenizer
        pieces = expand(tokenizer, opening + found.tokens, offered)
        parts = split_parts(tokenizer.decode(list(chain(*pieces))))
        scores: list[list[float]] = [[] for _ in parts]
        text, openings = "", set()
        for piece, score in zip(pieces, (None,) * len(opening) + found.log_probabilities, strict=True):
            # A token belongs to the last word that it touches.
            text += "".join(map(tokenizer.decode_token, piece))
            words = min(len(text.split()), len(parts))
            if piece == [tokenizer.phrase]:
                openings.add(words)
            elif score is not None and piece != [END] and words:
                scores[words - 1].append(score)
        parts = [
            Part(each.text, tuple(scores[at]), gap=each.gap, opens_phrase=at in openings)
            for at, each in enumerate(parts)
        ]
        source = {self.model.config.decoding.long_style: "long", None: "default"}.get(style, "style")
        return Draft(
            parts,
            found.confidence,
            is_phrased=bool(openings or (tokenizer.phrase and source != "style")),
            source=source,
        )

    def _rerank(self, drafts: list[Draft], embedding: Embedding) -> list[Draft]:
        if not (self._text_encoder and drafts):
            return drafts
        texts = [self.as_trained(each.text) for each in drafts]
        matches = self._text_encoder.directions(texts) @ embedding.vector
        scores = np.log([each.confidence for each in drafts]) + _MATCH_WEIGHT * matches
        return [drafts[at] for at in np.argsort(-scores, kind="stable")]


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
        if tokens[-1] == tokenizer.phrase:  # It adds no text, so it can break no rule that was kept so far.
            return True
        concepts = offered[item] if offered else ()
        so_far = prefix_tokens + tokens
        if rules.limits_words or not (text := spell_roughly(tokenizer, so_far, concepts)).isascii():
            text = spell(tokenizer, so_far, concepts)
        if tokens[-1] >= len(tokenizer):  # A copied name may add several words at once.
            return rules.allows_each_word(text)
        return rules.allows(text, ends=tokens[-1] == END)

    return Steering(
        opening=(start_token(tokenizer, decoding.style), *prefix_tokens),
        reserved=tokenizer.reserved,
        allows=allows if rules or ends_on_word else None,
        spare=Steering.spare if rules.limits_words or ends_on_word else _FEW_SPARE,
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
