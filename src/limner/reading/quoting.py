"""Puts what was read into a caption."""

from dataclasses import replace
from itertools import chain, repeat

from limner.captions import Candidate, Caption, Word
from limner.decoding.options import CaptionOptions
from limner.decoding.wording import as_sentence
from limner.reading.lines import Line, as_text
from limner.reading.reader import Reading

_LONGEST_QUOTE = 120  # characters
_FORM_SUPPORT = 0.8  # A form told by its layout is a good guess, and no more.


def quote(caption: Caption, reading: Reading, options: CaptionOptions) -> Caption:
    """Give a caption the picture's text, and add the title or the most prominent words to each wording."""
    caption = replace(caption, picture_text=as_text(reading.lines) or None)
    if not (line := reading.quote):
        return caption
    # The user's own opening is kept, and so is a style that they asked for.
    new_form = None if options.prefix or options.style or options.check is False else reading.form
    wordings: dict[str, Candidate] = {}
    for old in (caption, *caption.alternatives):
        opening = _of_form(new_form, old) if new_form else old
        choices = (_with_quote(opening, line, reading), opening)
        new = next((each for each in choices if options.word_rules.is_kept_by(each.text)), old)
        wordings.setdefault(new.text, new)
    best, *others = wordings.values()
    return replace(
        caption,
        text=best.text,
        confidence=best.confidence,
        words=best.words,
        support=best.support,
        alternatives=tuple(others),
        form=reading.form or caption.form,
    )


def shortened(text: str) -> str:
    """Cut a long quotation at a word or, in a script without spaces, anywhere."""
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE].rsplit(" ", 1)[0] + "…"


def _of_form(form: str, replaced: Candidate) -> Candidate:
    text = as_sentence(f"a {form}") if replaced.text.endswith(".") else f"a {form}"
    words = tuple(Word(each, 1.0) for each in text.split())
    return Candidate(text, _FORM_SUPPORT, words=words, support=_FORM_SUPPORT)


def _with_quote(candidate: Candidate, line: Line, reading: Reading) -> Candidate:
    stem, quoted = candidate.text.removesuffix("."), f'"{shortened(line.text)}"'
    if reading.is_scene:  # Without "in view", the words would seem to be on the last thing named.
        text = f"{stem}, with the text {quoted} in view"
    else:
        text = f"{stem} {'titled' if reading.is_title else 'with the text'} {quoted}"
    if stem != candidate.text and not text.endswith(('."', '!"', '?"')):
        text += "."
    chances = chain((each.probability for each in candidate.words), repeat(line.score))
    return replace(
        candidate,
        text=text,
        words=tuple(map(Word, text.split(), chances)) if candidate.words else (),
        support=None if candidate.support is None else candidate.support * line.score,
    )
