"""Byte-level BPE, learned from the captions. Any text in any script survives a round trip."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Self

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from limner.config import PAD, START

_SPECIAL_TOKENS = ["<pad>", "<start>", "<end>"]  # in the order of config.PAD, START and END
_STYLE = "<style:{}>"  # a start token of its own for captions in that style
_PHRASE = "<phrase>"  # It stands where a caption could stop and still be whole. Decoding leaves it out.
BAR = " | "  # how a training caption marks that place
SMALLEST_VOCABULARY = 256 + len(_SPECIAL_TOKENS)


class CaptionTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.encode_special_tokens = True  # "<end>" in a caption is text
        self._tokenizer = tokenizer
        self._size: int = tokenizer.get_vocab_size()  # The call is slow, because it copies the vocabulary.
        added = {each.content: number for number, each in tokenizer.get_added_tokens_decoder().items()}
        self.phrase = added.get(_PHRASE)  # Only a model that learned phrases has this token.
        # A search asks for the same few words and tokens at every step.
        self.encode_word = cache(lambda word: tokenizer.encode(word).ids)
        self.decode_token = cache(lambda token: tokenizer.decode([token]))  # with any space before it

    @classmethod
    def learn(
        cls, captions: Iterable[str], size: int, styles: Sequence[str] = (), phrases: bool = False
    ) -> Self:
        tokenizer = Tokenizer(models.BPE())
        # The leading space makes a word the same token at the start of a caption as inside it.
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            special_tokens=_SPECIAL_TOKENS + [_STYLE.format(style) for style in styles] + [_PHRASE] * phrases,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator(captions, trainer)
        return cls(tokenizer)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(Tokenizer.from_str(text))

    def to_json(self) -> str:
        return self._tokenizer.to_str()

    def __len__(self) -> int:
        return self._size

    def encode(self, captions: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(captions))]

    def encode_phrases(self, captions: Sequence[str]) -> list[list[int]]:
        """Like `encode`, but each bar becomes the token between phrases."""
        assert self.phrase
        divided = [caption.split(BAR) for caption in captions]
        phrases = iter(self.encode(list(chain(*divided))))
        return [[token for _ in each for token in (*next(phrases), self.phrase)][:-1] for each in divided]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens)).strip()

    def continues_word(self, token: int) -> bool:
        """Whether a token is the rest of the word before it, and neither a new word nor punctuation."""
        return bool(self.decode_token(token)[:1].isalnum())

    @cached_property
    def styles(self) -> dict[str, int]:
        """Each style's start token."""
        before, after = _STYLE.split("{}")
        return {
            token.content.removeprefix(before).removesuffix(after): number
            for number, token in sorted(self._tokenizer.get_added_tokens_decoder().items())
            if token.content.startswith(before)
        }

    @property
    def reserved(self) -> tuple[int, ...]:
        """The tokens that no caption holds."""
        return (PAD, START, *self.styles.values())

    def extended(
        self, captions: Sequence[str], most: int, styles: Sequence[str] = (), phrases: bool = False
    ) -> Self:
        """A copy with a token for each of the captions' commonest new words. No old token's id changes."""
        stored, split = json.loads(self.to_json()), self._tokenizer.pre_tokenizer.pre_tokenize_str
        vocabulary = stored["model"]["vocab"]
        counts = Counter(word for caption in captions for word, _ in split(caption) if word not in vocabulary)
        # A rare word would be spelled in pieces, and come out broken. But in a script without spaces, what
        # looks like one word is a sentence.
        spaced = {word for each in captions if " " in each or each.isascii() for word, _ in split(each)}
        words = [word for word, count in counts.most_common(most) if count > 1 or word in spaced]
        special = [_STYLE.format(style) for style in styles if style not in self.styles]
        special += [_PHRASE] if phrases and not self.phrase else []
        vocabulary |= {token: number for number, token in enumerate(words + special, len(self))}
        stored["model"]["ignore_merges"] = True  # a word in the vocabulary is taken whole
        tokenizer = Tokenizer.from_str(json.dumps(stored))
        tokenizer.add_special_tokens(special)
        return type(self)(tokenizer)
