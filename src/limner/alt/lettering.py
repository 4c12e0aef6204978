"""Describes a screenshot, a chart, a diagram or a logo by the words that were read in it.

On these a caption's details are guesses, while the words are sure and are what the picture is there for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from limner.alt.axes import Axes, find_axes
from limner.alt.labels import Hints, cleaned, labels_of, with_wrapped_joined
from limner.alt.topics import Topic, find_topic
from limner.captions import Caption
from limner.english import alt_text
from limner.english.alt_text import Outline, content_words
from limner.reading.lines import Line, in_rows
from limner.reading.reader import Reading

_SURE = 0.93  # the support from which a caption is believed about the form
_LONGEST, _LONGEST_TITLE, _LONGEST_TRANSCRIPT = 240, 90, 160  # characters
_MOST_LABELS = {"diagram": 10, "screenshot": 6}
_LONGEST_NAME = 4  # words
# The share of a picture's words that its text must quote. With less, the point is mostly in what is left out.
# docs/results.md#alt-text says how it was chosen.
_LEAST_QUOTED = 0.4
_NO_SUBJECT = "its words do not say what it is a picture of"


@dataclass(frozen=True)
class Lettering:
    """A text, the lines that it quotes, and why it may miss the picture's gist, if there is a reason."""

    text: str
    quoted: Sequence[Line]
    doubt: str | None = None


def describe_lettering(caption: Caption, hints: Hints, is_animated: bool = False) -> Lettering | None:
    """Return None for a scene, and for a picture without words."""
    if not (reading := caption.reading) or reading.is_scene:
        return None
    lines = list(map(hints.page.respelled, reading.lines))
    reading = replace(reading, lines=lines, quote=reading.quote and hints.page.respelled(reading.quote))
    if not any(each.has_word and hints.is_legible(each) for each in lines):
        return None
    axes = find_axes(lines, [each for each in lines if hints.is_sayable(each, fewest_letters=1)])
    form = _form(caption, lines, axes)
    if axes and form == "chart":
        return _chart(Outline(_kind(caption, reading), is_animated), reading, axes, hints)
    outlined = _outlined(Outline(form, is_animated), lines, hints)
    if outlined and not outlined.doubt:
        return outlined
    return _wordmark(caption, lines, hints) or _transcript(form, lines, hints) or outlined


def _form(caption: Caption, lines: Sequence[Line], axes: Axes | None) -> str:
    """A "figure" is whatever cannot be told for sure."""
    if caption.form == "screenshot" or alt_text.has_menus([each.text for each in lines]):
        return "screenshot"
    if caption.form not in ("chart", "diagram"):
        return caption.form if caption.form in ("map", "poster", "graphic") else "figure"
    if "screenshot" in caption.text.partition('"')[0]:  # It may be a window with a chart in it.
        return "figure"
    if axes:
        return "chart"
    return "diagram" if sum(each.has_word for each in lines) >= len(lines) / 2 else "figure"


def _kind(caption: Caption, reading: Reading) -> str:
    said = caption.text.partition('"')[0].lower() if (caption.support or 0) >= _SURE else ""
    return alt_text.kind_of_chart(reading.form.phrase if reading.form else said)


def _chart(outline: Outline, reading: Reading, axes: Axes, hints: Hints) -> Lettering | None:
    """A reader needs to know what is plotted: both axes say so, or a title, or the page."""
    title = reading.quote if reading.is_title else None
    is_one_line = title and any(each.text == title.text for each in reading.lines)  # A legend has several.
    if not (title and is_one_line and hints.is_sayable(title, _LONGEST_TITLE) and " " in title.text):
        title = None
    topic = None if title else find_topic("chart", reading.lines, hints)
    outline = replace(outline, title=_text(title), across=_text(axes.across), upright=_text(axes.upright))
    named = [each for each in (title, *axes) if each]
    text, labels = _with_labels(outline, topic, named, reading.lines, hints)
    has_subject = bool(title or all(axes) or (topic and (labels or any(axes))))
    return _judged(text, named + labels, reading.lines, has_subject)


def _outlined(outline: Outline, lines: Sequence[Line], hints: Hints) -> Lettering | None:
    topic = find_topic(outline.form, lines, hints)
    worded = lines
    fields = [each for each in lines if each.text.endswith(":") and hints.is_sayable(each)]
    if outline.form == "screenshot" and len(fields) >= max(3, len(labels_of(lines, hints)) / 3):
        outline, worded = replace(outline, has_fields=True), fields
    elif outline.form == "diagram":
        worded = with_wrapped_joined([each for each in lines if not topic or each is not topic.line])
    named = [topic.line] if topic and topic.line else []
    text, labels = _with_labels(outline, topic, named, worded, hints)
    has_subject = bool(topic) and len(labels) >= 2 and outline.form != "figure"
    return _judged(text, named + labels, lines, has_subject)


def _judged(text: str, quoted: Sequence[Line], lines: Sequence[Line], has_subject: bool) -> Lettering | None:
    if not quoted:
        return None
    if not has_subject:
        return Lettering(text, quoted, _NO_SUBJECT)
    read = content_words(" ".join(each.text for each in lines if each.has_word))
    said = content_words(" ".join(each.text for each in quoted))
    is_partial = len(said & read) < _LEAST_QUOTED * len(read)
    return Lettering(text, quoted, "its text leaves out most of its words" if is_partial else None)


def _with_labels(
    outline: Outline, topic: Topic | None, named: Sequence[Line], lines: Sequence[Line], hints: Hints
) -> tuple[str, list[Line]]:
    """Return the text with the best labels that fit, in reading order, and those labels."""
    if topic:
        outline = replace(outline, topic=topic.phrase)
    said = [outline.topic, *(each.text for each in named)]
    labels = [each for each in labels_of(lines, hints) if not any(each.text in name for name in said)]
    usual_size = median(each.size for each in lines) if lines else 1
    chosen: list[Line] = []
    for label in sorted(labels, key=lambda each: -hints.rank(each, usual_size)):
        # A screen is full of sample data and of words that are cut off, which the page does not have.
        is_filler = not hints.knows(label.text) and len(chosen) >= 3
        is_said = any(content_words(label.text) <= content_words(each.text) for each in chosen)
        if outline.form == "screenshot" and (is_filler or is_said):
            continue
        fits = len(outline.worded([each.text for each in [*chosen, label]])) <= _LONGEST
        if fits and len(chosen) < _MOST_LABELS.get(outline.form, 5):
            chosen.append(label)
    chosen = [each for each in labels if each in chosen]
    return outline.worded([each.text for each in chosen]), chosen


def _wordmark(caption: Caption, lines: Sequence[Line], hints: Hints) -> Lettering | None:
    """The text of a logo is its name. A cartoon may look like one, so its file's name must agree."""
    worded = [each for row in in_rows(lines) for each in row if len(each.text) > 1]
    name = " ".join(each.text for each in worded)
    is_logo = "logo" in hints.name or (caption.form == "logo" and content_words(name) <= hints.name)
    if is_logo and len(name.split()) <= _LONGEST_NAME and all(map(hints.is_legible, worded)):
        return Lettering(alt_text.logo(name), worded)
    return None


def _transcript(form: str, lines: Sequence[Line], hints: Hints) -> Lettering | None:
    """A short message is given in full. Words that stand side by side are a layout, and make no sentence."""
    rows = in_rows(each for each in lines if len(each.text) > 1)
    kept = [each for row in rows for each in row]
    texts = [each.text for each in kept]
    is_prose = len(kept) == len(rows) and len(" ".join(texts).split()) >= 4 * len(rows)
    is_whole = len(" ".join(texts)) <= _LONGEST_TRANSCRIPT and all(map(hints.is_legible, kept))
    if form in ("screenshot", "graphic", "poster") and is_whole and (is_prose or len(kept) == 1):
        return Lettering(alt_text.transcript(form, texts), kept, None if is_prose else _NO_SUBJECT)
    return None


def _text(line: Line | None) -> str:
    return cleaned(line.text) if line else ""
