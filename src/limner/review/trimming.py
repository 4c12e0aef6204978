"""Cuts the setting from a fine-tuned model's caption, where it only recites that of a training picture."""

from limner.concepts.evidence import Evidence
from limner.drafts import Draft
from limner.english.wording import split_words
from limner.english.words import AUXILIARIES, DETERMINERS, LINKS, POSTURES, RELATIONS

_LEAST_TRUTH = 0.6
_CLAIM_NOTHING = LINKS | DETERMINERS | RELATIONS


def trimmed(found: list[Draft], evidence: Evidence | None) -> list[Draft]:
    """Keep each caption's subject, and its phrases up to the first that the picture leaves in doubt."""
    if not (evidence and evidence.probe):
        return found
    drafts: dict[str, Draft] = {}
    for draft in found:
        words = draft.text.split()
        kept = _words_to_keep(words, evidence)
        text = " ".join(words[:kept]).rstrip(",") + "." * (kept < len(words) and words[-1].endswith("."))
        drafts.setdefault(text, draft.respelled(text))
    return list(drafts.values())


def _words_to_keep(words: list[str], evidence: Evidence) -> int:
    # No cut falls before the last word with a capital, since that may be one of the user's names.
    last_name = max((at for at, word in enumerate(words) if not word.islower()), default=0)
    start = len(words)  # of the phrase that is being read; the subject has none
    for at in range(last_name + 1, len(words)):
        before, word = words[at - 1], "".join(split_words(words[at]))
        if _opens_phrase(word, before):
            is_joined = start < at and (before in _CLAIM_NOTHING or before.endswith(("ing", "ed")))
            start = start if is_joined else at
        if start <= at and word not in _CLAIM_NOTHING and evidence.of_word(word) < _LEAST_TRUTH:
            return start
    return len(words)


def _opens_phrase(word: str, before: str) -> bool:
    is_verb = word in POSTURES or word in AUXILIARIES or (word.endswith("ing") and before not in DETERMINERS)
    return is_verb or (word in LINKS and word not in ("of", "and"))
