"""Finds the names of a user's own subjects in their captions: "Rex" in "Rex the dog on a sofa"."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from limner.english.concepts import concepts_by_name, named_concepts
from limner.english.phrases import is_participle
from limner.english.words import AMOUNTS, DETERMINERS, JUDGING, LINKS, PERSON_NOUNS, RELATIONS, STATES, Role

_DEFINITE = frozenset({"the", "my", "our"})
OPENERS = DETERMINERS | _DEFINITE  # Each opens a noun phrase.
_NO_NAME = OPENERS | LINKS | AMOUNTS | {"i", "he", "she", "they", "we", "here", "someone", "something"}
_NAMING = frozenset({"named", "called"})
_PAST = frozenset({"sat", "lay", "ran", "stood", "slept", "worn", "held", "hung", "lit", "set", "left"})
_PARTICLES = frozenset({"de", "del", "di", "du", "la", "le", "van", "von", "der", "&"})
_TITLE = re.compile(r"(?:Mr|Mrs|Ms|Dr|St|Jr|Sr|Prof|No|[A-Z])\.")
_POSSESSIVE = re.compile("['\u2019]s$")
_QUOTES = "\"'\u2018\u2019\u201c\u201d\u00ab\u00bb()"
_LONGEST_IN_WORDS = 5
_LONGEST_WITHOUT_CASE = 16  # characters; more is a sentence in a script that has no spaces


@dataclass(frozen=True)
class Lexicon:
    """What a model knows of English: the `roles` of the commonest words, and which texts it has as a word."""

    roles: Mapping[str, Role]
    has_word: Callable[[str], bool]

    def knows(self, word: str) -> bool:
        is_listed = word in _NO_NAME or word in self.roles or word in concepts_by_name()
        return is_listed or (len(word) > 3 and self.has_word(word))  # A shorter token is mostly a syllable.

    def is_verb(self, word: str) -> bool:
        """Whether a word that follows a noun says what that does, and is no further noun."""
        if (concept := concepts_by_name().get(word)) and concept.name == word and concept.kind != "activity":
            return False
        if word in STATES or word in _PAST or is_participle(word):
            return True
        if word in self.roles:
            return self.roles[word] == Role.OTHER
        return not concept and bool(re.fullmatch(r".*[^su]s|.+[^e]ed|.+ly", word))


@dataclass(frozen=True)
class Mention:
    """A name in a caption, with the words that go with it: "the" and "candle" around "Lumo".

    Attributes:
        is_sure: Whether more than a capital at the start of the sentence shows it to be a name.
        is_setting: Whether it only says where something is, as in "a dog in Paris".
    """

    name: str
    before: str = ""
    after: str = ""
    is_sure: bool = True
    is_setting: bool = False

    @property
    def text(self) -> str:
        return " ".join(filter(None, [self.before, self.name, self.after]))


@dataclass(frozen=True)
class Names:
    """The names in a set of pictures.

    Attributes:
        mentions: The usual mention of each name.
        by_picture: The names in each picture's captions, in alphabetical order.
        are_english: Whether most captions are English sentences, and neither tags nor labels.
    """

    mentions: dict[str, Mention]
    by_picture: list[tuple[str, ...]]
    are_english: bool

    def lacks(self, names: Sequence[str]) -> list[str]:
        return [each for each in names if _composed(each) not in self.mentions]


@dataclass(frozen=True)
class _Word:
    text: str
    mark: str  # the punctuation that follows it

    @property
    def lower(self) -> str:
        return self.text.lower()


def find_subjects(
    pictures: Sequence[Sequence[str]],
    lexicon: Lexicon,
    shows: Callable[[int, str], bool],
    given: Sequence[str] = (),
) -> Names:
    """Take each picture's captions. `shows` says whether a word is true of the picture with that number.

    If names are `given`, they are the only ones, and the captions may be in any language.
    """
    pictures = [[_composed(each) for each in captions] for captions in pictures]
    uses = Counter(each for captions in pictures for each in captions)
    words = {caption: _split(caption) for caption in uses}
    sentences = {each for each in uses if _is_sentence(words[each], lexicon, recurs=uses[each] > 1)}
    # One word in another script may be a name or a whole sentence, so it counts on neither side.
    voters = [each for each in uses.elements() if len(words[each]) > 1 or each in sentences]
    are_english = 2 * sum(each in sentences for each in voters) > len(voters)

    found: dict[str, list[tuple[int, Mention]]] = defaultdict(list)
    for number, captions in enumerate(pictures if are_english else ()):
        for each in captions:
            for mention in _mentions(words[each], lexicon) if each in sentences or " " not in each else ():
                found[mention.name].append((number, mention))
    _drop_adjectives(found, lexicon)
    in_lower_case = {word.text for each in words.values() for word in each if word.text.islower()}
    names = list(map(_composed, given)) or _believed(found, len(pictures), in_lower_case, lexicon, shows)

    ordinary = {name for name in names if lexicon.knows(name.lower())}  # "Biscuit" is not "a biscuit".
    by_picture = []
    for captions in pictures:
        counts = Counter(name for each in captions for name in names_in(each, names, ordinary))
        # Where many people captioned a picture, the odd one knows a brand or a place.
        fewest = 1 if given else len(captions) / 3
        by_picture.append(tuple(sorted(name for name, count in counts.items() if count >= fewest)))
    used = {name for each in by_picture for name in each}
    mentions = {name: _usual(name, [each for _, each in found[name]]) for name in sorted(used)}
    return Names(mentions, by_picture, are_english)


def names_in(text: str, names: Sequence[str], only_as_written: set[str] | None = None) -> set[str]:
    """Return the names that a text has. One that lies inside a longer one does not count."""
    found, text = set(), _composed(text)
    folded = text.casefold()
    for name in sorted((each for each in names if each.casefold() in folded), key=len, reverse=True):
        edge = r"\w" if name.lower() != name.upper() else r"[^\W\w]"  # A script without case may lack spaces.
        is_exact = only_as_written is None or name in only_as_written
        pattern = rf"(?<!{edge}){re.escape(name)}(?!{edge}|['\u2019]s\b)"
        text, count = re.subn(pattern, "\n", text, flags=0 if is_exact else re.IGNORECASE)
        found |= {name} if count else set()
    return found


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _split(caption: str) -> list[_Word]:
    words = []
    for piece in caption.split():
        text = piece if _TITLE.fullmatch(piece) else piece.rstrip(".,;:!?…" + _QUOTES)
        if text.lstrip(_QUOTES):
            words.append(_Word(text.lstrip(_QUOTES), piece[len(text) :].strip(_QUOTES)))
    return words


def _is_sentence(words: Sequence[_Word], lexicon: Lexicon, recurs: bool) -> bool:
    """Whether it is English prose, and no list of tags, label, title or prompt with a trigger word."""
    if not words or "style" in (each.lower for each in words):
        return False
    if any(each.text[0].isupper() and each.lower in LINKS for each in _inner(words)):
        return False
    if commas := [at for at, each in enumerate(words[:-1]) if each.mark in (",", ";", ":")]:
        last = [each.lower for each in words[commas[-1] + 1 :]]
        opens_with_label = all(_looks_like_name(each.text) for each in words[1 : commas[0] + 1])
        is_trigger = opens_with_label and len(commas) == 1 and last[0] in OPENERS - _DEFINITE and last[3:]
        if is_trigger or not any(each in _NO_NAME or is_participle(each) for each in last):
            return False
    plain = [each.lower for each in words[1:] if not _looks_like_name(each.text)]
    if not plain:  # "Rex." is a sentence, and "Rex" a label.
        is_latin = unicodedata.name(words[0].text[0], "").startswith("LATIN")
        return (words[-1].mark == "." or words[0].lower in OPENERS) and (recurs or is_latin)
    has_grammar = any(each.lower in _NO_NAME or is_participle(each.lower) for each in words)
    if has_grammar and plain[0] == "the" and len(plain) <= 3:  # The noun in "Zorp the plushie" may be rare.
        return True
    return bool(has_grammar or words[-1].mark) and 2 * sum(map(lexicon.knows, plain)) > len(plain)


def _inner(words: Sequence[_Word]) -> list[_Word]:
    return [each for at, each in enumerate(words) if not _opens_sentence(words, at)]


def _opens_sentence(words: Sequence[_Word], at: int) -> bool:
    return not at or words[at - 1].mark in (".", "!", "?")


def _looks_like_name(text: str) -> bool:
    """Whether it has a capital, or is written in a script that has none."""
    has_no_case = text.lower() == text.upper() and any(map(str.isalpha, text))
    return len(text) <= _LONGEST_WITHOUT_CASE if has_no_case else text != text.lower()


def _mentions(words: Sequence[_Word], lexicon: Lexicon) -> Iterator[Mention]:
    concepts = named_concepts([each.lower for each in words])
    reached = 0
    for start, end in _runs(words, lexicon):
        if start < reached:  # It says what the last name is: "Rex the Labrador".
            continue
        name = " ".join(each.text for each in words[start:end])
        before, after = _words_before(words, start, lexicon), _words_after(words, end, lexicon)
        is_introduced = bool(_DEFINITE.intersection(after[:1]) or _NAMING.intersection(before[-1:]))
        is_first = _opens_sentence(words, start)
        is_known = is_first and lexicon.knows(words[start].lower)
        # English gives some ordinary words a capital: "a German shepherd", "an Asian market".
        is_ordinary = all(
            words[at].lower in JUDGING or ((concept := concepts[at]) and not concept.name.islower())
            for at in range(start + is_known, end)
        )
        is_one_word = is_known and end == start + 1
        is_kind = not after and before[-1:] in (["a"], ["an"])  # "a Labrador"
        if not is_introduced and (is_kind or (bool(after) if is_one_word else is_ordinary)):
            continue
        reached = end + len(after)
        link = words[start - len(before) - 1].lower if start > len(before) else ""
        yield Mention(
            name,
            " ".join(before),
            " ".join(after),
            is_sure=is_introduced or not is_first or end > start + 1 or not name.istitle(),
            is_setting=not is_introduced and link in LINKS - {"and", "with", "is"},
        )


def _runs(words: Sequence[_Word], lexicon: Lexicon) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each run of words that may be one name."""
    marks = [_looks_like_name(each.text) and each.lower not in _NO_NAME for each in words]
    if len(words) > 2 and words[1].text == "the" and words[0].lower not in _NO_NAME:
        marks[0] = not is_participle(words[0].lower) or not lexicon.knows(words[0].lower)  # "rex the dog"
    for at in range(1, len(words)):
        leads_on = words[at].text in _PARTICLES and any(marks[at + 1 : at + 3])
        marks[at] |= marks[at - 1] and not words[at - 1].mark and (leads_on or words[at].text.isdigit())
    stops = [sum(bool(each.mark) for each in words[:at]) for at in range(len(words))]
    for (is_name, _), group in groupby(range(len(words)), lambda at: (marks[at], stops[at])):
        places = list(group)
        owners = [at for at in places if _POSSESSIVE.search(words[at].text)]
        places = places[places.index(owners[-1]) + 1 :] if owners else places  # "Anna's Rex"
        if is_name and 0 < len(places) <= _LONGEST_IN_WORDS:
            yield places[0], places[-1] + 1


def _words_before(words: Sequence[_Word], start: int, lexicon: Lexicon) -> list[str]:
    """Return the rest of the noun phrase that ends on a name: "the", "my dog", "a can of"."""
    found: list[str] = []
    for each in reversed(words[:start]):
        is_verb = lexicon.is_verb(each.lower) and each.lower not in _NAMING | _NO_NAME | RELATIONS
        if each.mark or is_verb or (each.lower in LINKS and (found or each.lower != "of")):
            break
        found.insert(0, each.lower if each.lower in OPENERS else each.text)
        if each.lower in OPENERS or _POSSESSIVE.search(each.text):
            is_whole = "of" not in found or len(found) == start  # not "at the foot of"
            return found if is_whole else []
    return []


def _words_after(words: Sequence[_Word], end: int, lexicon: Lexicon) -> list[str]:
    """Return the words that say what a name is: "the plush wolf", "fringe boot"."""
    is_apposed = end + 1 < len(words) and words[end].lower in _DEFINITE and words[end - 1].mark in ("", ",")
    if words[end - 1].mark and not is_apposed:
        return []
    found = list(words[end : end + 2 * is_apposed])  # The word after "the" is no verb, whatever it ends on.
    for at in range(end + len(found), len(words)):
        word, following = words[at].lower, words[at + 1].lower if at + 1 < len(words) else ""
        if found and found[-1].mark:
            break
        is_modifier = bool(found) and lexicon.roles.get(found[-1].lower) == Role.MODIFIER
        if (is_modifier and following in concepts_by_name() and word.endswith("ed")) or (
            is_modifier and word == "and" and lexicon.roles.get(following) == Role.MODIFIER
        ):  # "the red stuffed owl"
            found.append(words[at])
        elif word in _NO_NAME or lexicon.is_verb(word):
            break
        else:
            found.append(words[at])
    return [each.text for each in found]


def _drop_adjectives(found: dict[str, list[tuple[int, Mention]]], lexicon: Lexicon) -> None:
    """Take "Sleepy Rex" for "Rex", if that is the commoner. Any word has a capital at the start."""
    for name in list(found):
        first, _, rest = name.partition(" ")
        is_ordinary = lexicon.knows(first.lower()) or len(found[name]) == 1
        if is_ordinary and len(found.get(rest, ())) > len(found[name]):
            found[rest] += [(number, replace(each, name=rest)) for number, each in found.pop(name)]


def _believed(
    found: Mapping[str, Sequence[tuple[int, Mention]]],
    pictures: int,
    in_lower_case: set[str],
    lexicon: Lexicon,
    shows: Callable[[int, str], bool],
) -> list[str]:
    """A first word alone is a name if it is no word for what is seen, and recurs or stands among names."""
    names: list[str] = []
    rare: list[str] = []
    for name, uses in found.items():
        word, numbers = name.lower(), {number for number, _ in uses}
        if all(each.is_setting for _, each in uses):
            continue
        if any(each.is_sure for _, each in uses):
            names.append(name)
        elif word in in_lower_case or word in PERSON_NOUNS | RELATIONS:
            continue
        elif not lexicon.knows(word) or not (
            lexicon.is_verb(word) or 2 * sum(shows(each, word) for each in numbers) >= len(numbers)
        ):
            (names if len(numbers) > 1 else rare).append(name)
    named = {number for name in names + rare for number, _ in found[name]}
    names += rare if 3 * len(named) > 2 * pictures else []
    spellings = {name.casefold(): name for name in sorted(names, key=lambda each: len(found[each]))}
    return list(spellings.values())


def _usual(name: str, mentions: Sequence[Mention]) -> Mention:
    """Keep the words that most captions put around a name. One "a close-up of" is not yet a habit."""

    def commonest(texts: Sequence[str]) -> tuple[str, int]:
        ranked = sorted(Counter(texts).items(), key=lambda each: (-each[1], not each[0], len(each[0])))
        return ranked[0] if ranked else ("", 0)

    before, count = commonest([each.before for each in mentions])
    if count == 1 and (len(mentions) > 1 or not RELATIONS.isdisjoint(before.split())):
        articles = [each.before.split()[0] for each in mentions if each.before and "of" not in each.before]
        before = commonest(articles)[0] if len(articles) == len(mentions) else ""
    afters = [each.after for each in mentions if bool(each.before) == bool(before)]
    return Mention(name, before, commonest(afters)[0])
