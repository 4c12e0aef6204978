"""Keeps the stretches of sound that hold a voice, by the Silero detector in faster-whisper's wheel.

Whisper makes up sentences for silence and music, and would spend as long on them as on speech.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from limner.speech.sound import RATE, Sound

_OPTIONS = VadOptions(
    threshold=0.5,
    min_speech_duration_ms=150,
    max_speech_duration_s=28,  # Whisper takes 30 s at a time.
    min_silence_duration_ms=500,
    speech_pad_ms=400,
)
_MOST_GAIN = 30  # The detector misses a faint voice, so a quiet recording is turned up.


def voiced(blocks: Iterable[Sound]) -> Iterator[Sound]:
    """Yield each stretch of speech. One that goes on past the end of a block waits for the next."""
    waiting = None
    for block in blocks:
        if waiting and abs(block.start - waiting.end) > 0.1:
            yield waiting
        elif waiting:
            samples = np.concatenate([waiting.samples, block.samples])
            block = Sound(block.start - waiting.seconds, samples)
        found = _stretches(block)
        waiting = found.pop() if found and found[-1].end >= block.end - 1e-3 else None
        yield from found
    if waiting:
        yield waiting


def _stretches(sound: Sound) -> list[Sound]:
    if not (peak := float(np.abs(sound.samples).max(initial=0))):
        return []
    samples = sound.samples * np.float32(min(1 / peak, _MOST_GAIN))
    spans = get_speech_timestamps(samples, _OPTIONS)
    # A copy lets the rest of the block go.
    return [
        Sound(sound.start + each["start"] / RATE, sound.samples[each["start"] : each["end"]].copy())
        for each in spans
    ]
