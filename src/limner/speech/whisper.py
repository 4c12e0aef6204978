"""Runs Whisper in CTranslate2 on up to 30 seconds of sound, and says when each word is spoken."""

import zlib
from collections import Counter
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
import tokenizers
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import _LANGUAGE_CODES, Tokenizer

from limner.environment import usable_cores
from limner.errors import ModelError, UsageError, first_line
from limner.speech.conversion import TOKENIZER, runnable_folder
from limner.speech.sound import RATE

WINDOW_SECONDS = 30
_FRAMES, _STEPS_A_SECOND = 3000, 50  # of the spectrogram in a window, and of the encoder's output
_BEAM = 5  # It takes a third longer than a greedy search, and gets a tenth more words right in noise.
_SURE_LANGUAGE = 0.8
_MOST_COMPRESSIBLE = (
    2.4  # Text that shrinks more than this is Whisper caught in a loop (Radford et al. 2022).
)


class Word(NamedTuple):
    """`text` starts with a space, unless it goes on from the last word as in Chinese."""

    start: float
    end: float
    text: str
    probability: float


class Transcript(NamedTuple):
    words: list[Word]
    no_speech: float  # Whisper's own estimate of the chance that nobody speaks


class Whisper:
    """A Whisper model. Without a `language`, it tells the language of each window."""

    def __init__(self, name: str, language: str | None = None) -> None:
        if language is not None and language not in _LANGUAGE_CODES:
            raise UsageError(f"Whisper knows no language {language!r}; give a code such as en, de or zh")
        folder = runnable_folder(name)
        try:
            self._model = ctranslate2.models.Whisper(
                str(folder), compute_type="int8", intra_threads=usable_cores()
            )
            self._vocabulary = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        except Exception as error:  # Neither library has a type of its own for a bad file.
            raise ModelError(f"{name}: it cannot be loaded ({first_line(error)}); copy it again") from None
        self._spectrogram = FeatureExtractor(feature_size=self._model.n_mels)
        self._language = language if self._model.is_multilingual else "en"
        if language and (
            language != self._language or self._vocabulary.token_to_id(f"<|{language}|>") is None
        ):
            raise UsageError(f"{name} does not know the language {language!r}; choose another model")

    def transcribe(self, samples: np.ndarray, languages: Counter[str]) -> Transcript:
        """`languages` counts the seconds of each that the video has had so far, and gains this window's."""
        features = self._spectrogram(np.pad(samples, (0, WINDOW_SECONDS * RATE - len(samples))))[:, :_FRAMES]
        sound = self._model.encode(ctranslate2.StorageView.from_array(np.ascontiguousarray(features[None])))
        language = self._language or self._language_of(sound, len(samples) / RATE, languages)
        tokenizer = Tokenizer(self._vocabulary, self._model.is_multilingual, "transcribe", language)
        tokens, no_speech = self._write(sound, tokenizer)
        text = tokenizer.decode(tokens).encode()
        if len(text) > _MOST_COMPRESSIBLE * len(zlib.compress(text)):
            tokens, no_speech = self._write(sound, tokenizer, no_repeat_ngram_size=4)
        frames = max(len(samples) * _FRAMES // (WINDOW_SECONDS * RATE), 20)
        return Transcript(self._timed(sound, frames, tokens, tokenizer) if tokens else [], no_speech)

    def _language_of(self, sound: Any, seconds: float, languages: Counter[str]) -> str:
        """A few words, or noisy ones, can pass for any language. They take that of the rest of the video."""
        [[(token, chance), *_]] = self._model.detect_language(sound)
        languages[token[2:-2]] += seconds * chance
        return token[2:-2] if chance >= _SURE_LANGUAGE else languages.most_common(1)[0][0]

    def _write(self, sound: Any, tokenizer: Tokenizer, **options: int) -> tuple[list[int], float]:
        [result] = self._model.generate(
            sound,
            [[*tokenizer.sot_sequence, tokenizer.no_timestamps]],
            beam_size=_BEAM,
            suppress_tokens=[-1, *tokenizer.non_speech_tokens],
            return_no_speech_prob=True,
            **options,
        )
        return [each for each in result.sequences_ids[0] if each < tokenizer.eot], result.no_speech_prob

    def _timed(self, sound: Any, frames: int, tokens: list[int], tokenizer: Tokenizer) -> list[Word]:
        """A word lasts from the step of the sound that its first token attends to, until the next word's."""
        [aligned] = self._model.align(sound, tokenizer.sot_sequence, [tokens], frames)
        starts = {token: step / _STEPS_A_SECOND for token, step in reversed(aligned.alignments)}
        last = max(starts.values())
        texts, groups = tokenizer.split_to_word_tokens(tokens)
        words: list[Word] = []
        for text, (a, b) in zip(texts, pairwise(accumulate(map(len, groups), initial=0)), strict=True):
            if words and not text.startswith(" ") and not any(map(str.isalnum, text)):
                words[-1] = words[-1]._replace(text=words[-1].text + text)  # A mark takes no time.
            else:
                chance = float(np.mean(aligned.text_token_probs[a:b]))
                words.append(Word(starts.get(a, last), starts.get(b, last), text, chance))
        return words
