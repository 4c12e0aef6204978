"""The lists of words in words.toml, which explains each one."""

import tomllib
from enum import IntEnum
from pathlib import Path

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

FUNCTION_WORDS = frozenset(_LISTS["function_words"].split())
DETERMINERS = frozenset(_LISTS["determiners"].split())
NUMBERS = frozenset(_LISTS["numbers"].split())
LINKS = frozenset(_LISTS["links"].split())
CLAUSE_OPENERS = frozenset(_LISTS["clause_openers"].split())
AUXILIARIES = frozenset(_LISTS["auxiliaries"].split())
RELATIONS = frozenset(_LISTS["relations"].split())
COLLECTIVES = frozenset(_LISTS["collectives"].split())
POSTURES = frozenset(_LISTS["postures"].split())
PLACES = frozenset(_LISTS["places"].split())
PEOPLE = frozenset(_LISTS["people"].split())
SAID_OF_PEOPLE = frozenset(_LISTS["said_of_people"].split())
BARRED = frozenset(_LISTS["barred"].split())
HEARD = frozenset(_LISTS["heard"].split())
DOUBTFUL = frozenset(_LISTS["doubtful"].split())
PLAIN = frozenset(_LISTS["plain"].split()) | FUNCTION_WORDS
FIELDS = frozenset(_LISTS["fields"].split())
PERSONAL = frozenset(_LISTS["personal"].split())
STATES = frozenset(_LISTS["states"].split())
JUDGING = frozenset(_LISTS["judging"].split())
TRAITS = frozenset(_LISTS["traits"].split())
COPULAS = frozenset(_LISTS["copulas"].split())
AMOUNTS = frozenset(_LISTS["amounts"].split())
PRESENTING = frozenset(_LISTS["presenting"].split())
NEUTRAL: dict[str, str] = {word: new for new, words in _LISTS["neutral"].items() for word in words.split()}
_GENDERED = {word for word, new in NEUTRAL.items() if new not in ("their", "them", "themselves")}
PERSON_NOUNS = (
    PEOPLE | _GENDERED | {role + ending for role in _LISTS["roles"].split() for ending in ("", "s")}
)
SYNONYMS: dict[str, str] = {word: new for new, words in _LISTS["synonyms"].items() for word in words.split()}


class Role(IntEnum):
    """A word's part in a sentence. The numbers are stored."""

    OTHER = 0  # mostly verbs
    NOUN = 1
    MODIFIER = 2  # comes before a noun: "red", "two"
    FUNCTION = 3
