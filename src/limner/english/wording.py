"""Every rule on a caption's wording: how it is learned, what the search may write, and how it is shown."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from limner.english.words import AMERICAN, FUNCTION_WORDS

_WORD = re.compile(r"\w+(?:['-]\w+)*")
_NAME = re.compile(r"\w\w+")  # A single letter, as in "T-shirt" and "A", is no name.


def normalize(caption: str) -> str:
    """Return a caption as a model learns it: in lower case, with tidy spaces and no closing mark."""
    text = " ".join(caption.lower().split())
    text = re.sub(r" (?=[,.;:!?](?!\w)|'s\b|n't\b)", "", text)
    return text.rstrip(" .,;!") or text


def in_american(caption: str) -> str:
    """Respell a normalised caption."""
    return re.sub("[a-z]+", lambda found: AMERICAN.get(found[0], found[0]), caption)


def as_sentence(caption: str) -> str:
    """Return a caption as people read it: with a capital letter and a full stop."""
    text = caption.rstrip(" ,;:")
    if not text:
        return caption
    return text[0].upper() + text[1:] + ("" if text.endswith((".", "!", "?", "…", "。")) else ".")


def with_capitals_of(prefix: str, caption: str) -> str:
    """Give back its capitals to each word of a user's prefix, which the model read in lower case."""
    typed = iter(_WORD.findall(prefix))

    def as_typed(found: re.Match[str]) -> str:
        word = next(typed, "")
        return word if word.lower() == found[0].lower() and not word.islower() else found[0]

    return _WORD.sub(as_typed, caption)


def find_names(captions: Sequence[str]) -> tuple[str, ...]:
    """Return the words that captions nearly always write with a capital, where no sentence begins."""
    spellings = Counter(
        word
        for caption in captions
        if not (caption.isupper() or caption.istitle())
        for sentence in re.split(r"[.!?]", caption)
        for word in _NAME.findall(sentence)[1:]
    )
    uses = Counter(word.lower() for word in spellings.elements())
    fewest = 1 + len(captions) // 20_000  # Among many captions, a rare word has its capital by chance.
    names = (word for word, count in spellings.items() if count >= max(fewest, 0.8 * uses[word.lower()]))
    return tuple(sorted(name for name in names if name.lower() != name))


def with_names(names: Iterable[str], caption: str) -> str:
    """Give back its capitals to each name, which the model learned in lower case."""
    spellings = {name.lower(): name for name in names}
    return _NAME.sub(lambda found: spellings.get(found[0], found[0]), caption) if spellings else caption


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


@dataclass(frozen=True)
class WordRules:
    """What a search may write. The rules read text, so that no other spelling in tokens gets round them."""

    banned: Sequence[str] = ()  # words or phrases
    min_words: int = 0
    max_words: int | None = None
    no_repeat: bool = False
    barred: frozenset[str] = frozenset()  # Unlike a banned word, one of these may begin a longer word.

    def __bool__(self) -> bool:
        return bool(self.limits_words or self.no_repeat or self.barred)

    @property
    def limits_words(self) -> bool:
        """Whether shortening or rewording a caption could break a rule."""
        return bool(self.banned or self.min_words or self.max_words)

    def allows(self, text: str, ends: bool) -> bool:
        """Whether a caption may grow to `text`, or end there. All but its last word were checked before."""
        words = split_words(text)
        if not self.barred.isdisjoint(words if ends else words[:-1]):
            return False
        # Under a length limit, a caption must keep room to finish a phrase such as "on a".
        is_unfinished = self.max_words is not None and bool(words) and words[-1] in FUNCTION_WORDS
        if ends:
            return len(words) >= self.min_words and not is_unfinished
        if self.max_words is not None and len(words) + is_unfinished > self.max_words:
            return False
        return not (self.no_repeat and repeats(words)) and not (self.banned and self._ends_on_ban(text))

    def allows_each_word(self, text: str) -> bool:
        """Whether a caption may grow to `text` word by word."""
        return all(self.allows(text[: word.end()], ends=False) for word in re.finditer(r"\w+", text))

    def allows_caption(self, text: str) -> bool:
        return self.allows_each_word(text) and self.allows(text, ends=True)

    def is_kept_by(self, text: str) -> bool:
        """Like `allows_caption`, for a caption that ended of itself, and so may end on any word."""
        is_too_long = self.max_words is not None and len(split_words(text)) > self.max_words
        return not is_too_long and replace(self, max_words=None).allows_caption(text)

    def _ends_on_ban(self, text: str) -> bool:
        return any(_split_at_hyphens(text).endswith(_split_at_hyphens(phrase)) for phrase in self.banned)


def repeats(words: Sequence[str]) -> bool:
    """Whether the last word says a thing again: "a dog and a dog", "broccoli and broccoli"."""
    if len(words) < 2 or words[-1] in FUNCTION_WORDS:
        return False
    before = next((word for word in reversed(words[:-1]) if word not in FUNCTION_WORDS), None)
    return before == words[-1] or (words[-2], words[-1]) in pairwise(words[:-1])


def _split_at_hyphens(text: str) -> str:
    """Put one space before each run of letters, so that a ban on "dog" finds "hot-dog" but not "hotdog"."""
    return " " + " ".join(re.findall(r"\w+", text.casefold()))
