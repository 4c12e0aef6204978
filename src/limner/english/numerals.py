"""Numbers below a hundred, in digits and in words. Subtitles and Whisper write them either way."""

import re

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NAMES = _SMALL.split() + [
    f"{ten} {unit}".strip() for ten in _TENS.split() for unit in ["", *_SMALL.split()[1:10]]
]
_WORDS = {str(number): name for number, name in enumerate(_NAMES)}
_ANY_NAME = re.compile(rf"\b(?:{'|'.join(sorted(_NAMES, key=len, reverse=True))})\b")


def with_digits(text: str) -> str:
    """Turn "twenty five" into "25". The text is in lower case, and has no hyphens."""
    return _ANY_NAME.sub(lambda name: str(_NAMES.index(name[0])), text)


def spelled_out(digits: str) -> str | None:
    return _WORDS.get(digits)
