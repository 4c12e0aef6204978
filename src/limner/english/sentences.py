"""Divides a larger model's running text into sentences and clauses."""

import re

_SENTENCE = re.compile(
    r'(?:"[^"]*[^".!?]"|"[^"]*"(?!\s+[A-Z]|\s*$)|[^"])*?(?:[.!?]|"[^"]*[.!?]")(?=\s+[A-Z"]|\s*$)'
)
_CLAUSE_START = re.compile(
    r",? (?=(?:which|while|where|possibly|perhaps|likely|and (?:is|are|has|have|appears?|seems?|there|it))\b)"
    r"|, (?=(?:with|and the|\w+ing)\b)|(?<!ed)(?<!ing)(?<!,) (?=(?:with|featuring|against) an? )"
)
_VERB = re.compile(r"\b(?:is|are|has|have|shows|features|includes|displays|contains)\b")
_PREAMBLE = re.compile(
    r"^(?:In (?:the|this) (?:image|picture|photo), |(?:The|This) (?:image|picture|photo) (?:shows|depicts) )"
)


def split_sentences(text: str) -> list[str]:
    """Split a text into sentences. The last may be unfinished."""
    sentences, at = [], 0
    while found := _SENTENCE.match(text, at):
        sentences.append(found[0].strip())
        at = found.end()
    return [*sentences, rest] if (rest := text[at:].strip()) else sentences


def whole_sentences(text: str) -> list[str]:
    """Split a text into sentences with plain quotation marks, and leave out an unfinished one at its end."""
    text = " ".join(re.sub("[\u201c\u201d]", '"', text).split())
    return [each for each in split_sentences(text) if _SENTENCE.fullmatch(each)]


def shortenings(sentence: str, needs_verb: bool) -> list[str]:
    """Return the sentence without its last clause, without its last two, and so on."""
    ends = [each.start() for each in _CLAUSE_START.finditer(sentence)]
    shorter = [sentence[:end] + "." for end in reversed(ends) if sentence.count('"', 0, end) % 2 == 0]
    return [each for each in shorter if _VERB.search(each) or not needs_verb]


def without_preamble(sentence: str) -> str:
    """Drop "The image shows"."""
    text = _PREAMBLE.sub("", sentence)
    return text[:1].upper() + text[1:]


def refers_back(sentence: str) -> bool:
    return re.match(r"(?:It|Its|They|Their|He|She)\b", sentence) is not None
