"""Asks a vision-language model about pictures, and makes a caption of what passes the check."""

import re
from collections.abc import Sequence
from dataclasses import replace

from limner.captions import Candidate, Caption
from limner.detail.sentences import about_text, tidied
from limner.environment import Engine
from limner.errors import require_pytorch
from limner.loading.models import detail_model
from limner.options import CaptionOptions
from limner.reading.lines import in_rows
from limner.reading.picture import Picture
from limner.reading.reader import Reading
from limner.review.sentences import SentenceCheck, whole_sentences

DETAIL_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
_BATCH = 16
_MOST_PROMPT_TEXT = 240  # characters
_SURE_CONCEPT = 0.7
_SENTENCES = 3

Seen = tuple[Picture, Reading, Caption]


def check_detail(options: CaptionOptions, engine: Engine) -> None:
    """Refuse a mistyped model before any work is done. Its weights are not loaded."""
    require_pytorch("--detail")
    if options.detail_model is not None:
        detail_model(options.detail_model, engine)


def describe(seen: Sequence[Seen], options: CaptionOptions, engine: Engine) -> list[Caption]:
    """Take pictures with their text and their short captions, and return the detailed captions."""
    name, captions = options.detail_model or DETAIL_MODEL, []
    for start in range(0, len(seen), _BATCH):
        batch = seen[start : start + _BATCH]
        answers = detail_model(name, engine).continue_answers(
            [picture.original() for picture, _, _ in batch],
            [_prompt(picture, reading) for picture, reading, _ in batch],
            [_opening(*each) for each in batch],
            # Where the short caption opens the answer, it is the first sentence.
            [_SENTENCES - (not _is_scene(picture, reading)) for picture, reading, _ in batch],
        )
        for each, answer in zip(batch, answers, strict=True):
            captions.append(_with_detail(*each, answer, name, options))
    return captions


def wants_detail(caption: Caption, options: CaptionOptions) -> bool:
    is_doubtful = options.detail_below is None or (caption.support or 0) < options.detail_below
    return options.detail and is_doubtful and caption.form != "blank"


def _with_detail(
    picture: Picture,
    reading: Reading,
    caption: Caption,
    answer: Candidate,
    model: str,
    options: CaptionOptions,
) -> Caption:
    """Make a caption of what may stay of an answer. If its opening may not, the short caption opens it."""
    assert picture.evidence and picture.vector is not None
    is_scene = _is_scene(picture, reading)
    check = SentenceCheck(picture.evidence, picture.vector, caption.picture_text or "", is_scene)
    # The answer goes on from an opening. If that is a whole sentence, a lower-case word adds to it.
    drafts = whole_sentences(answer.text)[0 if is_scene or answer.text.strip()[:1].isupper() else 1 :]
    written: list[str | None] = []
    for at, draft in enumerate(drafts):
        is_orphan = is_scene and at and not written[-1] and re.match(r"(?:It|Its|They|Their|He|She)\b", draft)
        kept = None if is_orphan else check.kept(draft, needs_verb=bool(at) or not is_scene)
        written.append(kept and tidied(kept, options.gender))

    rules = options.word_rules
    first = written.pop(0) if is_scene and written else None
    sentences = [first if first and rules.is_kept_by(first) else caption.text]
    further = [each for each in written if each][: _SENTENCES - 1 - (not is_scene)]
    said = " ".join(sentences + further)
    quoted = about_text(reading, caption.form == "chart", picture.original().size, said)
    for each in dict.fromkeys(further + quoted):
        if (
            len(sentences) < _SENTENCES
            and each not in sentences
            and rules.is_kept_by(" ".join([*sentences, each]))
        ):
            sentences.append(each)
    text = " ".join(sentences)
    if not any(each in sentences for each in (first, *further)):  # None of it is the larger model's.
        return replace(caption, text=text, words=caption.words if text == caption.text else ())
    return replace(caption, text=text, confidence=answer.confidence, words=(), support=None, model=model)


def _prompt(picture: Picture, reading: Reading) -> str:
    """A small model repeats any hint, so it gets only the concepts that are very likely true."""
    assert picture.evidence
    evidence, hints = picture.evidence, []
    if _is_scene(picture, reading):
        best = dict.fromkeys([evidence.subject, *list(evidence.shares)[:2]])
        if sure := [each.name for each in best if evidence.of_concept(each) >= _SURE_CONCEPT]:
            hints.append(f"Keywords: {', '.join(sure)}.")
    if words := [each.text for row in in_rows(reading.lines) for each in row if each.has_word]:
        hints.append(f"Text in the image: {'; '.join(words)[:_MOST_PROMPT_TEXT]}.")
    ask = "Describe what is visible in this image in three short sentences."
    return _plain(" ".join([*hints, ask]))


def _opening(picture: Picture, reading: Reading, caption: Caption) -> str:
    if _is_scene(picture, reading):
        return "The image shows"
    return _plain(f"The image is {caption.text[0].lower()}{caption.text[1:]}")


def _is_scene(picture: Picture, reading: Reading) -> bool:
    return bool(picture.evidence and picture.evidence.form.has_subject and not reading.form)


def _plain(text: str) -> str:
    """Text from a picture must not be taken for one of the model's own tokens, such as <image>."""
    return re.sub("[<>]", " ", text)
