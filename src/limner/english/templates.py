"""The sentences that Limner words itself: quotations of a picture's text, and questions for larger models."""

import re
from collections.abc import Sequence

PROMPTS = {
    "image": "Describe this image in less than ten words.",
    "video": "Describe this video in less than ten words.",
}
DETAIL_SENTENCES = 3
SCENE_OPENING = "The image shows"
_LONGEST_QUOTE, _MOST_PROMPT_TEXT = 120, 240  # characters


def quoting(caption: str, quote: str, is_scene: bool, is_title: bool) -> str:
    stem = caption.removesuffix(".")
    if is_scene:  # Without "in view", the words would seem to be on the last thing named.
        text = f"{stem}, with the text {_listed([quote])} in view"
    else:
        text = f"{stem} {'titled' if is_title else 'with the text'} {_listed([quote])}"
    return text + "." * (stem != caption and not text.endswith(('."', '!"', '?"')))


def about_axes(labels: Sequence[str]) -> str:
    return f"Its axes are labelled {_listed(labels)}."


def about_text(lines: Sequence[str], is_other: bool) -> str:
    return f"{'Its other text' if is_other else 'Its text'} includes {_listed(lines)}."


def detail_prompt(keywords: Sequence[str], lines: Sequence[str]) -> str:
    hints = [f"Keywords: {', '.join(keywords)}."] if keywords else []
    if lines:
        hints.append(f"Text in the image: {'; '.join(lines)[:_MOST_PROMPT_TEXT]}.")
    return _plain(" ".join([*hints, "Describe what is visible in this image in three short sentences."]))


def opening_with(caption: str) -> str:
    """Return the first words of an answer about a picture that is no scene."""
    return _plain(f"The image is {caption[0].lower()}{caption[1:]}")


def _listed(texts: Sequence[str]) -> str:
    *others, last = (f'"{_shortened(each)}"' for each in texts)
    return f"{', '.join(others)} and {last}" if others else last


def _shortened(text: str) -> str:
    """Cut a long quotation at a word or, in a script without spaces, anywhere."""
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE].rsplit(" ", 1)[0] + "…"


def _plain(text: str) -> str:
    """Text from a picture must not be taken for one of the model's own tokens, such as <image>."""
    return re.sub("[<>]", " ", text)
