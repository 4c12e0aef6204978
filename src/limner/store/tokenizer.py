"""Byte-level BPE, learned from the captions. Any text in any script survives a round trip."""

from collections.abc import Iterable, Sequence
from typing import Self

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

_SPECIAL_TOKENS = ["<pad>", "<start>", "<end>"]  # in the order of config.PAD, START and END
SMALLEST_VOCABULARY = 256 + len(_SPECIAL_TOKENS)


class CaptionTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.encode_special_tokens = True  # "<end>" in a caption is text
        self._tokenizer = tokenizer

    @classmethod
    def learn(cls, captions: Iterable[str], size: int) -> Self:
        tokenizer = Tokenizer(models.BPE())
        # The leading space makes a word the same token at the start of a caption as inside it.
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            special_tokens=_SPECIAL_TOKENS,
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
        return self._tokenizer.get_vocab_size()

    def encode(self, captions: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(captions))]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens)).strip()
