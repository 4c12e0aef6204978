"""Function words, abbreviations, stems and WordNet's synonym sets."""

import zipfile
from collections import defaultdict
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from limner.errors import UsageError, install_hint
from limner.metrics.official import official_folder

# WordNet's rules for finding a base form: nouns, then verbs, then adjectives.
_ENDINGS = (
    *[("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"), ("men", "man")],
    *[("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")],
    *[("er", ""), ("est", ""), ("er", "e"), ("est", "e")],
)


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
            function_words, prefixes, synsets, exceptions = (
                archive.read(name).decode().split("\n")
                for name in (
                    "function/english.words",
                    "nonbreaking/english.prefixes",
                    "synonym/english.synsets",
                    "synonym/english.exceptions",
                )
            )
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
