"""Decides whether a picture is worth reading, reads it, and says what its words make of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from limner.concepts.evidence import Evidence
from limner.concepts.names import lineage
from limner.reading import ocr
from limner.reading.lines import Line
from limner.reading.titles import find_title, most_prominent

# Concepts that bear words. The backbone reads large text a little, so a poster matches these too.
_LETTERED = (
    *("sign", "signboard", "stop sign", "billboard", "banner", "plaque", "scoreboard", "blackboard"),
    *(
        "graffiti",
        "publication",
        "print media",
        "book",
        "magazine",
        "newspaper",
        "letter",
        "invitation",
        "menu",
    ),
)
# A photo is looked at if one of those, or a form such as a page, is this close to its best concept's cosine.
_NEAR_LETTERED, _NEAR_FORM = 0.065, 0.035
_PLAIN = 0.35  # A picture with this share of one colour has a plain ground.
_SURE = 0.95  # Only what the recogniser is this sure of is quoted, or counts as text in a photo.
_LEGIBLE, _PROMINENT, _HEADLINE = 0.02, 0.04, 0.05  # heights of a line, as shares of the picture's


@dataclass(frozen=True)
class Picture:
    """An image, and what is known of it.

    Attributes:
        thumbnail: Its pixels as the captioning model took them.
        original: Gives it at full size, which may mean decoding it again.
        vector: Its embedding, if the model has a check.
        evidence: What that embedding supports.
    """

    thumbnail: np.ndarray
    original: Callable[[], Image.Image]
    vector: np.ndarray | None = None
    evidence: Evidence | None = None


@dataclass(frozen=True)
class Reading:
    """The words in one picture.

    Attributes:
        lines: All that were read.
        quote: The title or else the most prominent words, if there are any to be sure of.
        is_title: Whether the quote is a title.
        form: "poster" or "graphic", if the layout shows the picture to be one, whatever the backbone says.
        is_scene: Whether the words merely lie somewhere in a photo or the like.
    """

    lines: Sequence[Line] = ()
    quote: Line | None = None
    is_title: bool = False
    form: str | None = None
    is_scene: bool = False


def read_picture(picture: Picture, is_thorough: bool = False) -> Reading:
    """Read a picture, if it is likely to hold text. With `is_thorough`, the detector sees every photo."""
    thumbnail, evidence = picture.thumbnail, picture.evidence
    is_scene = not evidence or evidence.form.has_subject
    if is_scene and not ((is_thorough or _may_hold_text(picture)) and ocr.shows_text(thumbnail)):
        return Reading()
    image = picture.original()
    lines = ocr.read_lines(image)
    new_form = _designed_form(lines, image, evidence)
    form = new_form or (
        evidence.form.name if evidence else "screenshot" if _ground(thumbnail)[1] else "photo"
    )
    is_scene = form in ("photo", "painting", "drawing", "rendering", "scan", "micrograph", "pattern")
    if is_scene:  # Leaves, windows and stripes are all read as a letter or two.
        lines = [each for each in lines if each.score >= _SURE and each.size >= _LEGIBLE * image.height]
        lines = [each for each in lines if len(each.text) > 1]
    if not any(each.has_word for each in lines) and (is_scene or len(lines) < 3):
        return Reading()

    if (title := find_title(lines, form, *image.size)) and title.score >= _SURE:
        return Reading(lines, title, True, new_form)
    quote = most_prominent(lines)
    if quote and (quote.score < _SURE or (is_scene and quote.size < _PROMINENT * image.height)):
        quote = None
    return Reading(lines, quote, False, new_form, is_scene)


def _may_hold_text(picture: Picture) -> bool:
    """Judge by the embedding, which costs next to nothing and spares most photos."""
    evidence, vector = picture.evidence, picture.vector
    if not evidence or vector is None or evidence.form.name != "photo":
        return True
    cosines = evidence.index.cosines(vector[None])[0]
    lettered = cosines[[evidence.index.places[name] for name in _LETTERED]]
    return bool(
        lettered.max() > cosines.max() - _NEAR_LETTERED
        or evidence.form.best_other > cosines.max() - _NEAR_FORM
        or _ground(picture.thumbnail)[1]
    )


def _designed_form(lines: Sequence[Line], image: Image.Image, evidence: Evidence | None) -> str | None:
    """Recognise a picture that is made of large type. The backbone takes such words for the subject."""
    headline = most_prominent(lines)
    if not (evidence and headline) or headline.slope > 2 or headline.size < _HEADLINE * image.height:
        return None
    if headline.width < 0.4 * image.width or headline.score < _SURE:
        return None
    colour, is_plain = _ground(np.asarray(image.resize((224, 224))))
    behind = image.crop((headline.left, headline.top, headline.right, headline.bottom))
    is_on_ground = is_plain and _share_of(colour, np.asarray(behind)) > _PLAIN
    small_print = [each for each in lines if each.has_word and each.size < 0.7 * headline.size]
    # Type that was set on a photo lines up exactly. So does a sign's, but then the sign is the subject.
    is_set = not any(each.name in _LETTERED for each in lineage(evidence.subject)) and any(
        each.slope < 1 and _is_aligned(each, headline, image.width) for each in small_print
    )
    if small_print and image.height > 1.15 * image.width and (is_on_ground or is_set):
        return "poster"
    keeps_form = evidence.form.name in ("logo", "chart", "diagram", "map", "screenshot")
    is_page = evidence.form.name == "document" and len(small_print) >= len(lines) / 2 > 2
    is_typed = headline.size > 2 * _HEADLINE * image.height or bool(small_print)
    return "graphic" if is_on_ground and is_typed and not (keeps_form or is_page) else None


def _is_aligned(line: Line, headline: Line, width: int) -> bool:
    """Whether both are centred on the picture, or are flush with the same margin."""
    slack = headline.size / 4  # A box is wider than its letters, in proportion to their size.
    is_centred = all(abs(each.centre - width / 2) < slack for each in (line, headline))
    is_left = abs(line.left - headline.left) < slack and line.left < 0.15 * width
    is_right = abs(line.right - headline.right) < slack and line.right > 0.85 * width
    return is_centred or is_left or is_right


def _ground(pixels: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the commonest colour, and whether it covers enough to be a plain ground."""
    sample = pixels[::4, ::4].reshape(-1, 3)
    bins = (sample >> 4).astype(int) @ [256, 16, 1]
    colour = np.median(sample[bins == np.bincount(bins).argmax()], axis=0)
    return colour, _share_of(colour, sample) > _PLAIN


def _share_of(colour: np.ndarray, pixels: np.ndarray) -> float:
    return float((np.abs(pixels - colour).max(axis=-1) <= 4).mean())
