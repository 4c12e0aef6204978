"""METEOR's knowledge of words: how it splits them, and its function words, stems and synonyms."""

import re
import zipfile
from collections import defaultdict
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from limner.errors import UsageError, install_hint
from limner.metrics.official import official_folder

# These are WordNet's rules for finding a base form: for nouns, then verbs, then adjectives.
_ENDINGS = (
    *[("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"), ("men", "man")],
    *[("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")],
    *[("er", ""), ("est", ""), ("er", "e"), ("est", "e")],
)
# Only Latin and Cyrillic letters form words. Any other character becomes a token by itself.
_LETTERS = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e\ua67e-\ua697"
_PLAIN = re.compile("[a-z0-9 ]*")
_STEPS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"([^{_LETTERS}0-9 .'`,\u2018\u2019-])", r" \1 "),
        (r"(\.\.+)", r" \1 "),
        (r"([^0-9]),([^0-9])", r"\1 , \2"),
        (r"([0-9]),([^0-9])", r"\1 , \2"),
        (r"([^0-9]),([0-9])", r"\1 , \2"),
        (r"[`\u2018\u2019]", "'"),
        (r"[\u201c\u201d]|''", ' " '),
        (r"\u2013|--", "-"),
        (rf"([{_LETTERS}0-9.])-([{_LETTERS}0-9])", r"\1 \2"),
        (rf"([^{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (rf"([^{_LETTERS}0-9])'([{_LETTERS}])", r"\1 ' \2"),
        (rf"([{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (rf"([{_LETTERS}])'([{_LETTERS}])", r"\1 '\2"),
        (r"([0-9])'s", r"\1 's"),
    ]
]
_LETTER = re.compile(f"[{_LETTERS}]")


def meteor_is_installed() -> bool:
    return official_folder() is not None and find_spec("snowballstemmer") is not None


def meteor_folder() -> Path:
    if not meteor_is_installed() or (folder := official_folder()) is None:
        raise UsageError(f"METEOR needs its word lists: {install_hint('meteor')}")
    return folder / "meteor"


class Lexicon:
    def __init__(self, jar: Path) -> None:
        import snowballstemmer

        with zipfile.ZipFile(jar) as archive:
            function_words = archive.read("function/english.words").decode().split("\n")
            prefixes = archive.read("nonbreaking/english.prefixes").decode().split("\n")
            synsets = archive.read("synonym/english.synsets").decode().split("\n")
            exceptions = archive.read("synonym/english.exceptions").decode().split("\n")
        self.function_words = frozenset(map(str.strip, function_words))
        entries = [line.split() for line in prefixes if line.strip() and not line.startswith("#")]
        self.abbreviations = {words[0] for words in entries if len(words) == 1}
        self.abbreviations_before_a_number = {words[0] for words in entries if len(words) > 1}
        self._synsets = dict(zip(synsets[::2], synsets[1::2], strict=False))
        self._irregular: dict[str, list[str]] = defaultdict(list)
        for base, forms in zip(exceptions[::2], exceptions[1::2], strict=False):
            for form in forms.split():
                self._irregular[form].append(base)
        self.stem = lru_cache(maxsize=2**17)(lambda word: snowballstemmer.stemmer("english").stemWord(word))
        self.synsets = lru_cache(maxsize=2**17)(self._synsets_with_base_forms)

    def _synsets_with_base_forms(self, word: str) -> frozenset[str]:
        forms = [word, *(self._irregular.get(word) or [self._regular_base(word)])]
        return frozenset(synset for form in forms for synset in self._synsets.get(form, "").split())

    def _regular_base(self, word: str) -> str:
        if word.endswith("ss") or len(word) <= 2:
            return word
        bases = (word.removesuffix(ending) + base for ending, base in _ENDINGS if word.endswith(ending))
        return next((base for base in bases if base in self._synsets), word)


@cache
def load_lexicon() -> Lexicon:
    return Lexicon(meteor_folder() / "meteor-1.5.jar")


def normalize(tokens: str, lexicon: Lexicon) -> tuple[str, ...]:
    """Split Penn Treebank tokens further, as METEOR does."""
    if _PLAIN.fullmatch(tokens):
        return tuple(tokens.split())
    text = f" {tokens} "
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    words = text.split()
    pairs = zip(words, [*words[1:], ""], strict=False)
    return tuple(" ".join(_handle_full_stop(word, following, lexicon) for word, following in pairs).split())


def _handle_full_stop(word: str, following: str, lexicon: Lexicon) -> str:
    """Remove an acronym's full stops, keep an abbreviation's, and split any other off as a token."""
    body = word.removesuffix(".")
    if body == word or not body.strip("."):
        return word
    if "." in body and _LETTER.search(body):
        return body.replace(".", "")
    is_numbered = body in lexicon.abbreviations_before_a_number and "0" <= following[:1] <= "9"
    if body in lexicon.abbreviations or is_numbered or "a" <= following[:1] <= "z":
        return word
    return f"{body} ."
