"""Puts what was read into a caption."""

from dataclasses import replace
from itertools import chain, repeat

from limner.captions import Candidate, Caption, Word
from limner.english.wording import as_sentence
from limner.options import CaptionOptions
from limner.reading.lines import as_text
from limner.reading.reader import Reading

_LONGEST_QUOTE = 120  # characters
_FORM_SUPPORT = 0.8  # A form that had to be corrected is a good guess, and no more.


def quote(caption: Caption, reading: Reading, options: CaptionOptions) -> Caption:
    """Give a caption the picture's text, and add the title or the most prominent words to each wording."""
    # The user's own opening is kept, and so is a style that they asked for.
    is_checked = not (options.prefix or options.style or options.check is False)
    wordings: dict[str, Candidate] = {}
    for old in (caption, *caption.alternatives):
        opening = old
        if reading.form and is_checked:
            opening = _of_form(reading.form.phrase, old, is_same=reading.form.name == caption.form)
        choices = (_with_quote(opening, reading), opening)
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
        form=reading.form.name if reading.form else caption.form,
        picture_text=as_text(reading.lines) or None,
    )


def shortened(text: str) -> str:
    """Cut a long quotation at a word or, in a script without spaces, anywhere."""
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE].rsplit(" ", 1)[0] + "…"


def _of_form(phrase: str, old: Candidate, is_same: bool) -> Candidate:
    text = as_sentence(phrase) if old.text.endswith(".") else phrase
    support = old.support if is_same and old.support is not None else _FORM_SUPPORT
    return Candidate(text, support, words=tuple(Word(each, 1.0) for each in text.split()), support=support)


def _with_quote(candidate: Candidate, reading: Reading) -> Candidate:
    if not (line := reading.quote):
        return candidate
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
