"""Recognises the subtitles that Limner wrote from its own captions, which nobody in the video says.

They have never carried a mark: SRT has no place for one, and they may have been printed, saved from the page
or put into the video since. So they are told by their times and their wording together. Either alone would
also take some real subtitles, such as a transcript without pauses, or a narrator's "A fox crosses the ice."
"""

import re
from collections.abc import Sequence

from limner.english.wording import split_words
from limner.english.words import NUMBERS, PERSON_NOUNS, PLAIN
from limner.speech.lines import Line

_ROUNDING = 0.002
_FEW_FRAMES = 0.15  # Releases differ by this many seconds on where a shot ends.
_OPENERS = NUMBERS | {"a", "an", "someone", "somebody", "people", "some"}
_OPENING = re.compile(
    r"there (?:is|are) |(?:in )?(?:the|this) (?:image|video|picture|scene|clip|frame)\b"
    r"|the (?:man|woman|person|girl|boy|people) (?:is|are) "
)
_FEW_WORDS = 3
_GOING_ON = re.compile(r"\b(?:is|are) (?:\w+ing|shown|displayed)\b")
_CONVERSATION = re.compile(r"[?!]|\b(?:i|me|my|we|us|our|you|your)\b")


def follows_shots(cues: Sequence[Line], shots: Sequence[Line]) -> bool:
    """Whether each cue starts and ends at another or at a cut. People's subtitles pause within a shot."""
    cuts = [0.0, *(time for shot in shots for time in (shot.start, shot.end))]

    def is_edge(time: float, neighbour: float) -> bool:
        return abs(time - neighbour) <= _ROUNDING or any(abs(time - cut) <= _FEW_FRAMES for cut in cuts)

    ends = [0.0, *(each.end for each in cues)]
    starts = [*(each.start for each in cues[1:]), 0.0]
    return all(
        is_edge(cue.start, before) and is_edge(cue.end, after)
        for cue, before, after in zip(cues, ends, starts, strict=False)
    )


def reads_like_captions(cues: Sequence[Line], shots: Sequence[Line]) -> bool:
    """Whether most cues describe a picture. A shot's `text` is its caption and its keywords."""
    return 2 * sum(_is_caption(cue, shots) for cue in cues) > len(cues)


def _is_caption(cue: Line, shots: Sequence[Line]) -> bool:
    text, words = cue.text.lower(), split_words(cue.text)
    if not words or _CONVERSATION.search(text):
        return False
    seen = {
        word
        for shot in shots
        if shot.start < cue.end and cue.start < shot.end
        for word in split_words(shot.text)
    }
    named = set(words) - PLAIN
    if words[0] in _OPENERS or _OPENING.match(text):
        # Another model may have seen something else, but then mostly a person, or something going on.
        return bool(named & (seen | PERSON_NOUNS) or len(words) <= _FEW_WORDS or _GOING_ON.search(text))
    return 2 * len(named & seen) >= len(named)
