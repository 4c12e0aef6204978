"""Corrects the form of a picture that has words in it.

The backbone reads a little, and takes the words for the subject: a chart about splines becomes "a spline",
and a poster for a dog named Biscuit "a cookie". So the picture is embedded again without its words.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from limner.concepts.match import Match
from limner.english.concepts import lineage
from limner.reading.lines import Line
from limner.reading.picture import Picture
from limner.reading.titles import TITLED_FORMS, most_prominent

# Concepts that bear words.
LETTERED = (
    *(
        "sign",
        "signboard",
        "stop sign",
        "billboard",
        "banner",
        "plaque",
        "scoreboard",
        "blackboard",
        "graffiti",
    ),
    *("publication", "print media", "book", "magazine", "newspaper", "letter", "invitation", "menu"),
)
_HEADLINE_HEIGHT, _HEADLINE_WIDTH = 0.05, 0.4  # as shares of the picture's
_LEVEL = 2  # degrees
_WORDMARK_LINES = 4
_PORTRAIT = 1.15


class NewForm(NamedTuple):
    name: str
    phrase: str


_POSTER, _GRAPHIC = NewForm("poster", "a poster"), NewForm("graphic", "a graphic")


def corrected_form(picture: Picture, lines: Sequence[Line]) -> NewForm | None:
    """Return the picture's form, or None if the backbone's first answer stands."""
    evidence, headline = picture.evidence, most_prominent(lines)
    if not (evidence and picture.embed and headline) or headline.slope > _LEVEL:
        return None
    image, first = picture.original(), evidence.form
    bare = Match(picture.embed(_without_text(image, lines)), evidence.index).form
    has_labels = len(lines) > _WORDMARK_LINES
    if bare.name == "chart" and (first.name == "chart" or (has_labels and first.name not in TITLED_FORMS)):
        return NewForm(bare.name, bare.phrase)
    if bare.name == first.name and first.name in ("diagram", "map", "screenshot"):
        return None

    is_large = (
        headline.size >= _HEADLINE_HEIGHT * image.height and headline.width >= _HEADLINE_WIDTH * image.width
    )
    is_on_ground = picture.has_plain_ground(image.crop(headline.box))
    is_only_type = bare.name in ("sparse", "pattern")
    small_print = [each for each in lines if each.has_word and each.size < 0.7 * headline.size]
    # Type that was set on a photo lines up exactly. So does a sign's, but then the sign is the subject.
    is_set = not any(each.name in LETTERED for each in lineage(evidence.subject)) and any(
        _is_aligned(each, headline, image.width) for each in small_print
    )
    is_portrait = image.height > _PORTRAIT * image.width
    if is_large and small_print and is_portrait and (is_on_ground or is_only_type or is_set):
        return _POSTER
    is_wordmark = is_large and is_on_ground and not has_labels
    if first.name == "logo" or (first.name in TITLED_FORMS and not is_wordmark):
        return None
    if is_wordmark:
        return _GRAPHIC
    if bare.name in TITLED_FORMS and picture.has_plain_ground():
        return NewForm(bare.name, f"a {bare.name}")
    seemed_empty = first.name in ("blank", "sparse")
    return _GRAPHIC if seemed_empty or (first.has_subject and is_only_type and is_on_ground) else None


def _without_text(image: Image.Image, lines: Sequence[Line]) -> Image.Image:
    bare = image.copy()
    for line in lines:
        ground = np.median(np.asarray(image.crop(line.box)), axis=(0, 1))
        bare.paste(tuple(ground.astype(int).tolist()), line.box)
    return bare


def _is_aligned(line: Line, headline: Line, width: int) -> bool:
    """Whether both are centred on the picture, or are flush with the same margin."""
    slack = headline.size / 4  # A box is wider than its letters, in proportion to their size.
    is_centred = all(abs(each.centre - width / 2) < slack for each in (line, headline))
    is_left = abs(line.left - headline.left) < slack and line.left < 0.15 * width
    is_right = abs(line.right - headline.right) < slack and line.right > 0.85 * width
    return line.slope < _LEVEL / 2 and (is_centred or is_left or is_right)
