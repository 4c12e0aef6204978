"""Describes a screenshot, a chart, a diagram or a logo by the words that were read in it.

On these a caption's details are guesses, while the words are sure and are what the picture is there for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from limner.alt.axes import Axes, find_axes
from limner.alt.labels import Hints, cleaned, labels_of, with_wrapped_joined
from limner.captions import Caption
from limner.english import alt_text
from limner.english.alt_text import Outline, content_words
from limner.reading.lines import Line, in_rows
from limner.reading.reader import Reading
from limner.reading.titles import find_title

_SURE_OF_KIND = 0.93  # the support that "a bar chart" needs in place of "a chart"
_LONGEST, _LONGEST_TITLE, _LONGEST_TRANSCRIPT = 230, 90, 160  # characters
_MOST_LABELS = {"screenshot": 6, "diagram": 12, "table": 10}
_FEW_LABELS = 9  # Of so few, most can be named, and none has to be singled out.
_STANDS_OUT = 1.4  # A heading is this many times the size of the other text.
_LEVEL = 8  # degrees
_FEWEST_WORDS = 6  # in the labels that are chosen from a crowded screen
_LONGEST_NAME = 4  # words


@dataclass(frozen=True)
class Lettering:
    """A text, the lines that it quotes, and whether they are enough to give the picture's gist."""

    text: str
    quoted: Sequence[Line]
    says_enough: bool


def describe_lettering(caption: Caption, hints: Hints, is_animated: bool = False) -> Lettering | None:
    """Return None for a scene, and for a picture without words."""
    if not caption.reading:
        return None
    lines = list(caption.reading.lines)
    if not any(each.has_word and hints.is_legible(each) for each in lines):
        return None
    if (wordmark := _wordmark(caption, lines, hints)) or caption.reading.is_scene:
        return wordmark
    words = [each for each in lines if hints.is_sayable(each, fewest_letters=1)]
    scales = find_axes(lines, words)
    axes = scales if caption.form in ("chart", "diagram") else None
    form, kind = _form(caption, lines, axes is not None)
    title = _title(form, caption.reading, hints)
    outline = _outline(Outline(form, kind, is_animated), title, lines, axes, hints)
    transcript = (
        _transcript(form, lines, hints) if form in ("screenshot", "text", "page") and not scales else None
    )
    is_titled = outline and outline.says_enough and title
    has_figures = any(re.search(r"\d", each.text) for each in lines)
    return transcript if transcript and (has_figures or not is_titled) else outline


def _wordmark(caption: Caption, lines: Sequence[Line], hints: Hints) -> Lettering | None:
    """The text of a logo is its name. A letter by itself is mostly the emblem beside that."""
    worded = [each for row in in_rows(lines) for each in row if len(each.text) > 1]
    name = " ".join(each.text for each in worded)
    is_logo = caption.form == "logo" or "logo" in hints.name
    is_name = len(name.split()) <= _LONGEST_NAME and all(map(hints.is_legible, worded))
    if is_name and (is_logo or caption.form == "graphic"):
        return Lettering(alt_text.logo(name) if is_logo else name, worded, True)
    return None


def _form(caption: Caption, lines: Sequence[Line], has_axes: bool) -> tuple[str, str]:
    """Return the form, and its kind as far as the caption or the words bear that out."""
    said = caption.text.partition('"')[0].lower()
    is_sure = (caption.support or 0) >= _SURE_OF_KIND
    corrected = caption.reading and caption.reading.form
    kind = alt_text.kind_in(corrected.phrase if corrected else said if is_sure else "")
    texts = [each.text for each in lines]
    is_screen = caption.form == "screenshot" or "screenshot" in said or alt_text.has_menus(texts)
    if has_axes and caption.form == "chart" and not is_screen:
        return "chart", kind
    if said.startswith("a table") and not alt_text.has_menus(texts):
        return "table", ""
    if is_screen:
        bottom = max(each.bottom for each in lines)
        top = [each.text for each in lines if each.bottom < bottom / 5]
        has_plot = has_axes and caption.form == "chart"
        return "screenshot", (kind or "chart") if has_plot else alt_text.kind_of_screen(texts, top, kind)
    if caption.form in ("chart", "diagram"):
        return "diagram", kind if kind in ("pie chart", "flowchart") else ""
    return {"map": "map", "poster": "poster", "document": "page"}.get(caption.form or "", "text"), ""


def _transcript(form: str, lines: Sequence[Line], hints: Hints) -> Lettering | None:
    """A few rows of text are given in full."""
    kept = [each for each in lines if len(each.text) > 1 or each.text.isdigit()]
    rows = [" ".join(each.text for each in row) for row in in_rows(kept)]
    worded = [each for each in kept if each.has_word]
    is_legible = all(hints.is_legible(replace(each, score=1)) for each in worded)
    if not is_legible or len("; ".join(rows)) > _LONGEST_TRANSCRIPT:
        return None
    # Columns side by side are interleaved, and a label whose value was not read misleads.
    is_jumbled = any(
        row.endswith(":") or row.count(": ") > len(set(re.findall(r"\w+: ", row))) for row in rows
    )
    is_prose = len(" ".join(each.text for each in worded).split()) >= 4 and len(worded) >= len(kept) / 3
    says_enough = is_prose and not is_jumbled
    return Lettering(alt_text.transcript(form, [cleaned(rows[0]), *rows[1:]]), kept, says_enough)


def _outline(
    outline: Outline, title: Line | None, lines: Sequence[Line], axes: Axes | None, hints: Hints
) -> Lettering | None:
    across, upright = axes or (None, None)
    if not title and outline.form in ("screenshot", "table") and (title := _heading(lines, hints)):
        outline = replace(outline, is_heading=True)
    named = [each for each in (title, across, upright) if each]
    rest = [each for each in lines if not any(cleaned(each.text) in other.text for other in named)]
    has_figures = sum(not each.has_word for each in lines) > len(lines) / 5
    is_schematic = outline.form == "diagram" or (outline.form == "table" and not has_figures)
    labels = labels_of(with_wrapped_joined(rest) if is_schematic else rest, hints)
    if outline.form == "screenshot" and not axes:
        outline, subject = _with_subject(outline, title, labels, hints)
        labels = [each for each in labels if each is not subject]
        named += [subject] if subject and subject is not title else []
    outline = replace(outline, title=_text(title), across=_text(across), upright=_text(upright))
    chosen = _chosen(outline, labels, median(each.size for each in lines), hints)
    if not named and not chosen:
        return None

    mentioned = sum(map(hints.mentions, [*named, *chosen]))
    if axes or outline.form == "chart":
        says_enough = _tells_of_chart(outline, len(chosen))
    else:
        says_enough = _tells_enough(outline, chosen, len(labels), mentioned)
    return Lettering(outline.worded([each.text for each in chosen]), named + chosen, says_enough)


def _tells_of_chart(outline: Outline, labels: int) -> bool:
    """A reader needs to know what is plotted, and how."""
    has_kind = outline.kind not in ("", "chart")
    is_titled = len(content_words(outline.title)) > 1
    if outline.across and outline.upright:
        return has_kind or is_titled
    is_named = bool(outline.title or outline.upright or outline.across)
    return outline.form == "chart" and has_kind and (is_titled or (is_named and labels >= 2))


def _tells_enough(outline: Outline, chosen: Sequence[Line], labels: int, mentioned: int) -> bool:
    """Words give the gist if they are most of what is there, or are what the page speaks of."""
    is_whole = len(chosen) >= max(2, 0.7 * labels)
    if outline.form in ("diagram", "table", "map"):  # With few labels, it is the drawing that matters.
        is_titled = len(content_words(outline.title)) > 1
        return len(chosen) >= 3 if is_titled else len(chosen) >= 4 and is_whole and mentioned >= 2
    is_specific = len(content_words(" ".join(each.text for each in chosen))) >= _FEWEST_WORDS
    if outline.subject:
        return len(chosen) >= 2
    if outline.title:
        return is_whole or (is_specific and mentioned >= 2)
    return len(chosen) >= 3 and is_specific and mentioned >= (2 if is_whole else 3)


def _chosen(outline: Outline, labels: Sequence[Line], usual_size: float, hints: Hints) -> list[Line]:
    """Return the best labels that fit, in reading order."""
    is_few = len(labels) <= _FEW_LABELS
    chosen: list[Line] = []
    for label in sorted(labels, key=lambda each: -hints.rank(each, usual_size)):
        words = content_words(label.text)
        is_new = is_few or not any(words <= content_words(each.text) for each in chosen)
        # On a crowded screen, a word that the page does not speak of is as good as any other.
        is_filler = hints.rank(label, usual_size) < (1 if len(chosen) < 3 else 1.5)
        is_noise = is_filler and not is_few and outline.form not in ("diagram", "table")
        fits = len(outline.worded([each.text for each in [*chosen, label]])) <= _LONGEST
        if is_new and fits and not is_noise:
            chosen.append(label)
        if len(chosen) == _MOST_LABELS.get(outline.form, 6):
            break
    return [each for each in labels if each in chosen]


def _with_subject(
    outline: Outline, title: Line | None, labels: Sequence[Line], hints: Hints
) -> tuple[Outline, Line | None]:
    """Where the page speaks of "the Layers panel", and the picture is headed or named so, it shows that."""
    for label in filter(None, [title, *labels]):
        words = content_words(label.text)
        is_subject = label is title or (words and words <= hints.name)
        part = alt_text.part_named(label.text, hints.nearby) if is_subject else ""
        if part and (label is title or part != "menu"):  # A menu's name is in view even when it is closed.
            return replace(outline, subject=label.text, kind=part), label
    return outline, None


def _title(form: str, reading: Reading, hints: Hints) -> Line | None:
    lines = reading.lines
    # The margins are taken to be even, since the picture's size is not kept.
    width = round(max(each.right for each in lines) + min(each.left for each in lines))
    height = round(max(each.bottom for each in lines) + min(each.top for each in lines))
    layout = {"page": "document", "table": "chart", "text": "screenshot"}.get(form, form)
    found = [find_title(lines, layout, width, height), reading.quote if reading.is_title else None]
    if form == "screenshot":  # A tab or a title bar names the document and then the program.
        found += [
            each
            for each in lines
            if each.bottom < height / 12 and re.search(r"\w [-\u2013\u2014] \w", each.text)
        ]
    for title in filter(None, found):
        is_word = title.text[0].islower() and " " not in title.text
        # A diagram's top box is centred too.
        is_box = form == "diagram" and title.size < 1.2 * median(each.size for each in lines)
        if hints.is_sayable(title, _LONGEST_TITLE) and not is_word and not is_box:
            return replace(title, text=cleaned(title.text))
    return None


def _heading(lines: Sequence[Line], hints: Hints) -> Line | None:
    """Return the largest words near the top, if they stand out and are no code."""
    limit = max(each.bottom for each in lines) / 3
    upper = [each for each in lines if each.bottom < limit and each.has_word and each.slope < _LEVEL]
    largest = max(upper, key=lambda each: each.size, default=None)
    if (
        largest
        and largest.size >= _STANDS_OUT * median(each.size for each in lines)
        and hints.is_sayable(largest)
        and not re.search(r"[=_{]|\w\(", largest.text)
    ):
        return replace(largest, text=cleaned(largest.text))
    return None


def _text(line: Line | None) -> str:
    return cleaned(line.text) if line else ""
