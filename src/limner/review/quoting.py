"""Puts what was read into a caption."""

from dataclasses import replace

from limner.drafts import Choice, Draft
from limner.english import templates
from limner.english.phrases import split_parts
from limner.english.wording import as_sentence
from limner.options import CaptionOptions
from limner.reading.reader import Reading

_FORM_SUPPORT = 0.8  # A form that had to be corrected is a good guess, and no more.


def with_quotation(choice: Choice, reading: Reading, options: CaptionOptions, is_long: bool) -> Choice:
    """Add the title or the most prominent words to each wording, and put right a form that they misled."""
    wordings: dict[str, Draft] = {}
    for old in choice.drafts:
        opening = old
        if reading.form and options.may_be_cut and (is_long or not options.style):
            opening = _of_form(reading.form.phrase, old, is_same=reading.form.name == choice.form)
        choices = (_with_quote(opening, reading), opening)
        new = next((each for each in choices if options.word_rules.is_kept_by(each.text)), old)
        wordings.setdefault(new.text, new)
    return Choice(list(wordings.values()), reading.form.name if reading.form else choice.form, choice.model)


def _of_form(phrase: str, old: Draft, is_same: bool) -> Draft:
    support = old.support if is_same and old.support is not None else _FORM_SUPPORT
    return Draft(split_parts(as_sentence(phrase) if old.text.endswith(".") else phrase), support, support)


def _with_quote(draft: Draft, reading: Reading) -> Draft:
    if not (line := reading.quote):
        return draft
    text = templates.quoting(draft.text, line.text, reading.is_scene, reading.is_title)
    support = None if draft.support is None else draft.support * line.score
    return replace(draft.respelled(text, line.score), support=support)
