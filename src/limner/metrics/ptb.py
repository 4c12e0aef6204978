"""Lower-case tokens without punctuation, as captions are scored."""

import re

_TOKEN = re.compile(r"\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\w+(?:[-/]\w+|(?<=\d)[.,:]\d+)*|[&%$#@+=*]")


def tokenize(caption: str) -> str:
    return " ".join(_TOKEN.findall(caption.lower()))
