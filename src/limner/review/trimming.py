"""Cuts the setting from a fine-tuned model's caption, where it only recites that of a training picture."""

from collections.abc import Callable

from limner.drafts import Draft
from limner.english.phrases import Part, as_text, claims_something, cut, with_phrases


def trimmed(found: list[Draft], is_likely: Callable[[str], bool]) -> list[Draft]:
    """Keep each caption's subject, and its phrases up to the first that the picture leaves in doubt."""
    drafts: dict[str, Draft] = {}
    for draft in filter(lambda each: each.parts, found):
        kept = _words_to_keep(with_phrases(draft.parts), is_likely)
        text = as_text(cut(draft.parts, kept)) + "." * (kept < len(draft.parts) and draft.text.endswith("."))
        drafts.setdefault(text, draft.respelled(text))
    return list(drafts.values())


def _words_to_keep(parts: list[Part], is_likely: Callable[[str], bool]) -> int:
    # No cut falls before the last word with a capital, since that may be one of the user's names.
    last_name = max((at for at, part in enumerate(parts) if not part.text.islower()), default=0)
    start = len(parts)  # of the phrase that is being read; the subject has none
    for at, part in enumerate(parts[last_name + 1 :], last_name + 1):
        start = at if part.opens_phrase else start
        if start <= at and claims_something(part.word) and not is_likely(part.word):
            return start
    return len(parts)
