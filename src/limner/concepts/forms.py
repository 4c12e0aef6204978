"""Tells what form a picture has: a photo, a painting, a chart, a screenshot and so on."""

import tomllib
from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np

_TABLES = tomllib.loads((files("limner.english") / "forms.toml").read_text(encoding="utf-8"))
# One (form, phrase) for each embedding. The depictions come first, and the very first is the photo.
_ROWS = [
    (form, phrase)
    for table in ("depictions", "others")
    for form, each in _TABLES[table].items()
    for phrase in each
]
_FORMS = np.array([form for form, _ in _ROWS])
_DEPICTIONS = sum(map(len, _TABLES["depictions"].values()))

_LEAD_OVER_PHOTO, _LEAD_OVER_CONCEPTS, _LEAST_COSINE, _LEAD_OVER_OTHER_PHRASES = (
    _TABLES["thresholds"][name] for name in ("over_photo", "over_concepts", "least", "over_other_phrases")
)


@dataclass(frozen=True)
class Form:
    """A picture's form.

    Attributes:
        name: What a record calls it.
        phrase: What a caption calls it.
        has_subject: Whether it depicts something, which the caption goes on to describe.
        best_other: The highest cosine of any form that has no subject.
    """

    name: str
    phrase: str
    has_subject: bool
    best_other: float


BLANK = Form("blank", "a blank image", False, 0.0)


def form_prompts() -> list[list[str]]:
    """Return, for each phrase, the texts whose mean embedding stands for it."""
    return [
        [f"{phrase} of {subject}" for subject in _TABLES["subjects"]] if row < _DEPICTIONS else [phrase]
        for row, (_, phrase) in enumerate(_ROWS)
    ]


def find_form(cosines: np.ndarray, best_concept: float) -> Form:
    """Choose by a picture's cosine with each of `form_prompts`, and with the concept that fits it best."""
    drawn = 1 + int(cosines[1:_DEPICTIONS].argmax())
    other = _DEPICTIONS + int(cosines[_DEPICTIONS:].argmax())
    over_photo = float(cosines[drawn] - cosines[0])
    # A photo of a screen or of a sign fits those forms too, so it counts how unlike a photo the picture is.
    over_concepts = float(cosines[other]) - best_concept + min(over_photo, _LEAD_OVER_PHOTO) / 2
    if over_concepts > _LEAD_OVER_CONCEPTS and cosines[other] > _LEAST_COSINE:
        if _FORMS[other] != "sparse":
            return _named(other, cosines)
        if over_photo <= _LEAD_OVER_PHOTO:  # A drawing in a few lines fits "sparse" too.
            return _sparse(cosines)
    return _named(drawn if over_photo > _LEAD_OVER_PHOTO else 0, cosines)


def _sparse(cosines: np.ndarray) -> Form:
    """A page with a line or two is still a page. Of anything else, too little is seen to name it."""
    second = _DEPICTIONS + int(cosines[_DEPICTIONS:-1].argmax())
    if _FORMS[second] == "document" and cosines[second] > _LEAST_COSINE:
        return _named(second, cosines)
    return replace(_named(len(_ROWS) - 1, cosines), phrase="an image with little detail")


def _named(best: int, cosines: np.ndarray) -> Form:
    rows = np.flatnonzero(_FORMS[best] == _FORMS)
    is_clear = (cosines[rows] > cosines[best] - _LEAD_OVER_OTHER_PHRASES).sum() == 1
    name, phrase = _ROWS[best if is_clear else rows[0]]
    return Form(name, phrase, best < _DEPICTIONS, float(cosines[_DEPICTIONS:].max()))
