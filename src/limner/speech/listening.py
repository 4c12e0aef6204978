"""Listens to a video: sound -> the stretches with a voice -> windows of 30 s -> Whisper -> lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from statistics import fmean
from typing import BinaryIO, NamedTuple

import numpy as np

from limner.speech.lines import Line
from limner.speech.sound import RATE, Sound, play_sound
from limner.speech.voice import voiced
from limner.speech.whisper import WINDOW_SECONDS, Whisper, Word

_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\b[DS][rt])[.?!…。\uff0c\uff1f\uff01؟।]\W*$")
_PAUSE_SECONDS, _LONGEST_LINE_SECONDS = 1.0, 12.0
_SEAM_SECONDS = 0.8
_UNWRITTEN_SECONDS = 2.0
# The detector takes some instruments for a voice. For those, Whisper gave "no speech" a higher chance than
# the first of these, or wrote only digits, and was less sure of its words than the second.
_NO_SPEECH, _SURE = 0.4, 0.6
_GUESSED = 0.15


class Heard(NamedTuple):
    """Some lines, and the time from which to go on listening once they are saved."""

    lines: list[Line]
    until: float


def listen(video: BinaryIO, track: int, whisper: Whisper, start: float = 0.0) -> Iterator[Heard]:
    """Yield what is said in a sound track from `start` on, one window at a time.

    Whisper takes as long for one word as for a full window, so a window packs stretches that lie far apart.
    """
    languages: Counter[str] = Counter()
    for window in _windows(voiced(play_sound(video, track, start))):
        lines, unwritten = _hear(window, whisper, languages)
        if unwritten:
            lines += _hear(unwritten, whisper, languages)[0]
        yield Heard(sorted(lines), window[-1].end)


def _windows(stretches: Iterable[Sound]) -> Iterator[list[Sound]]:
    window: list[Sound] = []
    for stretch in stretches:
        if window and sum(each.seconds for each in [*window, stretch]) > WINDOW_SECONDS:
            yield window
            window = []
        window.append(stretch)
    if window:
        yield window


def _hear(window: list[Sound], whisper: Whisper, languages: Counter[str]) -> tuple[list[Line], list[Sound]]:
    """Return a window's lines, and the voice that has none. Whisper may skip a second speaker or language."""
    samples = np.concatenate([_levelled(each.samples) for each in window])[: WINDOW_SECONDS * RATE]
    words, no_speech = whisper.transcribe(samples, languages)
    placed = _on_the_clock(words, window)
    sentences = _sentences(word for each in placed for word in each)
    lines = [_as_line(each) for each in sentences if _is_speech(each, no_speech)]
    rests = [each.since(said[-1].end) if said else each for each, said in zip(window, placed, strict=True)]
    return lines, [each for each in rests if lines and each.seconds > _UNWRITTEN_SECONDS]


def _levelled(samples: np.ndarray) -> np.ndarray:
    """Whisper passes over a faint voice that follows a loud one."""
    return samples * np.float32(0.8 / max(float(np.abs(samples).max(initial=0)), 1e-3))


def _on_the_clock(words: list[Word], window: list[Sound]) -> list[list[Word]]:
    """Share the words out among the window's stretches, and give them their times in the video."""
    offsets = list(accumulate((each.seconds for each in window[:-1]), initial=0.0))
    cuts = list(accumulate((_first_word_after(offset, words) for offset in offsets[1:]), max, initial=0))
    return [
        [_moved(word, stretch, stretch.start - offset) for word in words[first:last]]
        for stretch, offset, (first, last) in zip(window, offsets, pairwise([*cuts, len(words)]), strict=True)
    ]


def _first_word_after(seam: float, words: list[Word]) -> int:
    """A word on the wrong side of a seam would be minutes off. A sentence's end is the likeliest place."""

    def distance(place: int) -> float:
        time = words[place].start if place < len(words) else words[-1].end
        return abs(time - seam) - _SEAM_SECONDS * (
            place == 0 or bool(_SENTENCE_END.search(words[place - 1].text))
        )

    return min(range(len(words) + 1), key=distance) if words else 0


def _moved(word: Word, stretch: Sound, shift: float) -> Word:
    start, end = (min(max(time + shift, stretch.start), stretch.end) for time in (word.start, word.end))
    return word._replace(start=start, end=end)


def _sentences(words: Iterable[Word]) -> Iterator[list[Word]]:
    sentence: list[Word] = []
    for word in words:
        if sentence and _begins_sentence(word, sentence):
            yield sentence
            sentence = []
        sentence.append(word)
    if sentence:
        yield sentence


def _begins_sentence(word: Word, last: list[Word]) -> bool:
    return bool(
        _SENTENCE_END.search(last[-1].text)
        or word.start - last[-1].end > _PAUSE_SECONDS
        or word.end - last[0].start > _LONGEST_LINE_SECONDS
    )


def _is_speech(sentence: list[Word], no_speech: float) -> bool:
    text = "".join(word.text for word in sentence)
    is_doubtful = no_speech > _NO_SPEECH or not any(map(str.isalpha, text))
    least = _SURE if is_doubtful else _GUESSED
    return any(map(str.isalnum, text)) and fmean(word.probability for word in sentence) >= least


def _as_line(sentence: list[Word]) -> Line:
    text = ""
    times: list[float] = []
    for word in sentence:
        text += word.text
        times += [round(word.start, 2)] * (len(text.split()) - len(times))
    return Line(times[0], round(sentence[-1].end, 2), " ".join(text.split()), tuple(times))
