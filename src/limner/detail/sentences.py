"""Words a description: from a model's sentences, and from the text that was read."""

import re
from collections.abc import Sequence
from itertools import accumulate

from limner.english.words import NEUTRAL
from limner.reading.lines import Line, in_rows
from limner.reading.reader import Reading
from limner.review.quoting import shortened

_SURE = 0.98  # Small print is quoted only if the recogniser is this sure of it.
_MOST_QUOTES, _MOST_QUOTED = 4, 120  # lines, and characters
_PREAMBLE = re.compile(
    r"^(?:In (?:the|this) (?:image|picture|photo), |(?:The|This) (?:image|picture|photo) (?:shows|depicts) )"
)
_PRONOUNS = {"he": "the person", "she": "the person", "girl": "child", "girls": "children"}
_ORIGINS = "white|black|asian|african|african-american|caucasian|hispanic|indian|chinese|japanese|arab"
_JUDGED = re.compile(
    rf"\b(?:{_ORIGINS}|fat|thin|overweight|obese|disabled|beautiful|attractive|handsome|pretty) "
    r"(?=(?:m[ae]n|wom[ae]n|person|people|boys?|girls?|child|children)\b)",
    re.IGNORECASE,
)


def tidied(sentence: str, gender: bool) -> str:
    """Drop "The image shows", and speak of people as a short caption does. Quotations stay as they are."""
    pieces = _PREAMBLE.sub("", sentence).split('"')
    for at in range(0, len(pieces), 2):
        own = _JUDGED.sub("", pieces[at])
        own = own if gender else _without_gender(own)
        own = re.sub(r"\b([Aa])n (?=person|child|man|woman|boy|girl)", r"\1 ", own)
        pieces[at] = re.sub(r"\b([Aa]) (?=adult)", r"\1n ", own)
    text = '"'.join(pieces)
    return text[:1].upper() + text[1:]


def _without_gender(text: str) -> str:
    text = re.sub(r"\b(?:fe)?male (?=\w)", "", text)
    text = re.sub(r"\bher\b(?=[.,]| (?:and|in|on|with|is|are)\b)", "them", text)
    neutral = NEUTRAL | _PRONOUNS
    text = re.sub(r"[A-Za-z]+", lambda found: neutral.get(found[0].lower(), found[0]), text)
    return re.sub(r"\b[Aa] person and a person\b", "two people", text)


def about_text(reading: Reading, is_chart: bool, size: tuple[int, int], said: str) -> list[str]:
    """Return sentences that quote a chart's axes, and the first lines that `said` does not have yet."""
    sentences = []
    sure = [each for row in in_rows(reading.lines) for each in row if each.score >= _SURE]
    lines = [each for each in sure if each.has_word]
    if is_chart and len(axes := _axis_labels(reading.lines, lines, *size)) == 2:
        sentences.append(f"Its axes are labelled {_listed(axes)}.")
    said = " ".join([said, *sentences]).casefold()
    new = [each.text for each in lines if each.text.casefold().rstrip(":") not in said]
    if not (new or sentences):  # Short labels, such as "Q1", are worth saying only if nothing else is.
        new = [each.text for each in sure if not each.has_word and re.match("[A-Za-z]", each.text)]
    if new := list(dict.fromkeys(new)):
        fitting = sum(total <= _MOST_QUOTED for total in accumulate(map(len, new[:_MOST_QUOTES])))
        opening = "Its other text" if '"' in said else "Its text"
        sentences.append(f"{opening} includes {_listed(new[: fitting or 1])}.")
    return sentences


def _axis_labels(lines: Sequence[Line], sure: Sequence[Line], width: int, height: int) -> list[str]:
    """One label is alone at the bottom, in the middle, and the other runs up the left side."""
    last = in_rows(lines)[-1] if lines else []
    across = [each for each in sure if [each] == last and abs(each.centre / width - 0.5) < 0.12]
    upwards = [each for each in sure if each.slope > 80 and each.right < 0.2 * width]
    is_clear = len(across) == len(upwards) == 1 and across[0].top > 0.8 * height
    return [across[0].text, upwards[0].text] if is_clear else []


def _listed(texts: Sequence[str]) -> str:
    *others, last = (f'"{shortened(each)}"' for each in texts)
    return f"{', '.join(others)} and {last}" if others else last
