"""Makes a caption of what may stay of a larger model's description, and of the text that was read."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from limner.drafts import Choice, Draft, Drafts
from limner.english import people, templates
from limner.english.phrases import split_parts
from limner.english.sentences import refers_back, whole_sentences, without_preamble
from limner.observation import Observation
from limner.options import CaptionOptions
from limner.reading.lines import Line, as_text, in_rows
from limner.review.sentences import SentenceCheck

_SURE = 0.98  # Small print is quoted only if the recogniser is this sure of it.
_MOST_QUOTES, _MOST_QUOTED = 4, 120  # lines, and characters


def with_detail(drafts: Drafts, seen: Observation, options: CaptionOptions) -> Choice:
    """If the description's opening may not stay, the short caption opens it."""
    assert drafts.lengthens and seen.reading
    choice, [answer], [short] = drafts.lengthens, drafts.found, drafts.lengthens.drafts
    written, rules = _kept_sentences(answer.text, seen, options.gender), options.word_rules
    first = written.pop(0) if seen.is_scene and written else None
    first = None if short.source == "named" else first  # The larger model does not know the user's names.
    sentences = [first if first and rules.is_kept_by(first) else short.text]
    further = [each for each in written if each][: templates.DETAIL_SENTENCES - 1 - (not seen.is_scene)]
    said = " ".join(sentences + further)
    quoted = _about_text(seen.reading.lines, choice.form == "chart", seen.picture.original().size, said)
    for each in dict.fromkeys(further + quoted):
        has_room = len(sentences) < templates.DETAIL_SENTENCES and each not in sentences
        if has_room and rules.is_kept_by(" ".join([*sentences, each])):
            sentences.append(each)

    parts = split_parts(" ".join(sentences))
    if any(each in sentences for each in (first, *further)):
        return Choice([Draft(parts, answer.confidence, is_scored=False)], choice.form, drafts.model)
    # None of it is the larger model's.
    return replace(choice, drafts=[replace(short, parts=parts, is_scored=False)]) if sentences[1:] else choice


def _kept_sentences(answer: str, seen: Observation, gender: bool) -> list[str | None]:
    assert seen.evidence and seen.reading
    is_scene = seen.is_scene
    check = SentenceCheck(seen.evidence, seen.is_likely, as_text(seen.reading.lines), is_scene)
    # The answer goes on from an opening. If that is a whole sentence, a lower-case word adds to it.
    drafts = whole_sentences(answer)[0 if is_scene or answer[:1].isupper() else 1 :]
    written: list[str | None] = []
    for at, draft in enumerate(drafts):
        is_orphan = is_scene and at and not written[-1] and refers_back(draft)
        if kept := None if is_orphan else check.kept(draft, needs_verb=bool(at) or not is_scene):
            kept = people.in_keeping(without_preamble(kept), gender)
        written.append(kept)
    return written


def _about_text(read: Sequence[Line], is_chart: bool, size: tuple[int, int], said: str) -> list[str]:
    """Return sentences that quote a chart's axes, and the first lines that `said` does not have yet."""
    sentences = []
    sure = [each for row in in_rows(read) for each in row if each.score >= _SURE]
    lines = [each for each in sure if each.has_word]
    if is_chart and len(axes := _axis_labels(read, lines, *size)) == 2:
        sentences.append(templates.about_axes(axes))
    said = " ".join([said, *sentences]).casefold()
    new = [each.text for each in lines if each.text.casefold().rstrip(":") not in said]
    if not (new or sentences):  # Short labels, such as "Q1", are worth saying only if nothing else is.
        new = [each.text for each in sure if not each.has_word and re.match("[A-Za-z]", each.text)]
    if new := list(dict.fromkeys(new)):
        fitting = sum(total <= _MOST_QUOTED for total in accumulate(map(len, new[:_MOST_QUOTES])))
        sentences.append(templates.about_text(new[: fitting or 1], is_other='"' in said))
    return sentences


def _axis_labels(lines: Sequence[Line], sure: Sequence[Line], width: int, height: int) -> list[str]:
    """One label is alone at the bottom, in the middle, and the other runs up the left side."""
    last = in_rows(lines)[-1] if lines else []
    across = [each for each in sure if [each] == last and abs(each.centre / width - 0.5) < 0.12]
    upwards = [each for each in sure if each.slope > 80 and each.right < 0.2 * width]
    is_clear = len(across) == len(upwards) == 1 and across[0].top > 0.8 * height
    return [across[0].text, upwards[0].text] if is_clear else []
