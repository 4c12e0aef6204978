"""Decides whether a picture is worth reading, reads it, and chooses the words to quote."""

from collections.abc import Sequence
from dataclasses import dataclass

from limner.reading import ocr
from limner.reading.forms import LETTERED, NewForm, corrected_form
from limner.reading.lines import Line
from limner.reading.picture import Picture
from limner.reading.titles import find_title, most_prominent

_SCENES = ("photo", "painting", "drawing", "rendering", "scan", "micrograph", "pattern")
# A photo is looked at if a lettered thing, or a form such as a page, comes this close to its best concept.
_NEAR_LETTERED, _NEAR_FORM = 0.065, 0.035
_SURE = 0.95  # Only what the recogniser is this sure of is quoted, or counts as text in a photo.
_LEGIBLE, _PROMINENT = 0.02, 0.04  # heights of a line in a photo, as shares of the photo's


@dataclass(frozen=True)
class Reading:
    """The words in one picture.

    Attributes:
        lines: All that were read.
        quote: The title or else the most prominent words, if there are any to be sure of.
        is_title: Whether the quote is a title.
        form: The picture's form, if its words had misled the backbone.
        is_scene: Whether the words merely lie somewhere in a photo or the like.
    """

    lines: Sequence[Line] = ()
    quote: Line | None = None
    is_title: bool = False
    form: NewForm | None = None
    is_scene: bool = False


def read_picture(picture: Picture, is_thorough: bool = False) -> Reading:
    """Read a picture, if it is likely to hold text. With `is_thorough`, the detector sees every photo."""
    evidence = picture.evidence
    if not _is_worth_reading(picture, is_thorough):
        return Reading()
    image = picture.original()
    lines = ocr.read_lines(image)
    new_form = corrected_form(picture, lines)
    if known := new_form or (evidence and evidence.form):
        form = known.name
    else:
        form = "diagram" if picture.has_plain_ground() else "photo"

    if is_scene := form in _SCENES:  # Leaves, windows and stripes are all read as a letter or two.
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


def _is_worth_reading(picture: Picture, is_thorough: bool) -> bool:
    """Ask the embedding, which costs next to nothing and spares most photos, and if need be the detector."""
    if not (evidence := picture.evidence):
        return picture.has_plain_ground() or ocr.shows_text(picture.thumbnail)
    if not evidence.form.has_subject:
        return True
    cosines = evidence.match.cosines
    lettered = cosines[[evidence.index.places[name] for name in LETTERED]]
    is_near_lettered = lettered.max() > cosines.max() - _NEAR_LETTERED
    is_near_form = evidence.form.best_other > cosines.max() - _NEAR_FORM
    is_plain = picture.has_plain_ground()
    if is_near_form and is_plain:  # It may be a screen or a page, whose print is too small for a first look.
        return True
    is_possible = is_thorough or is_near_lettered or is_near_form or is_plain or evidence.form.name != "photo"
    return is_possible and ocr.shows_text(picture.thumbnail)
