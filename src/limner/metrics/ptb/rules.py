"""The shapes that a token can have. At each place the longest match wins, and on a tie the earliest rule."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from limner.metrics.ptb import lexicon


@dataclass(frozen=True)
class Rule:
    pattern: re.Pattern[str]  # Group 1 is the token. The context after it counts towards the length.
    spell: Callable[[str], str]


def _rule(token: str, before: str = "", spell: Callable[[str], str] = str) -> Rule:
    return Rule(re.compile(f"({token})(?:{before})"), spell)


def _any_word(words: str) -> str:
    """Build a pattern for the listed words in any letter case, except that a listed capital is required."""
    spelled = [
        word[0] + f"(?i:{re.escape(word[1:])})" if word[0].isupper() else f"(?i:{re.escape(word)})"
        for word in sorted(words.split(), key=len, reverse=True)
    ]
    return f"(?:{'|'.join(spelled)})"


def _straight_quotes(token: str) -> str:
    return "".join(lexicon.QUOTES.get(each, each) for each in token.replace("&apos;", "'"))


def _unbroken(token: str) -> str:
    """Replace a token's spaces with no-break spaces, so that it stays one token."""
    return token.replace(" ", "\xa0")


def _named_brackets(token: str) -> str:
    return _unbroken(token).replace("(", "-lrb-").replace(")", "-rrb-")


def _without_soft_hyphens(token: str) -> str:
    return token.replace("\xad", "")


# Python takes fractions, superscripts and Roman numerals for word characters; the Treebank does not.
_LETTER = r"[^\W\d_\xb2\xb3\xb9\xbc-\xbe\u2070\u2074-\u2089\u2150-\u2182\u2460-\u2793\U00010000-\U0010ffff]"
_ALNUM = rf"(?:{_LETTER}|\d)"
_SPELLING = rf"(?:{_LETTER}|[{lexicon.MARKS}]|&[aeiouAEIOU](?i:acute|grave|uml);)"
_WORD = rf"{_SPELLING}(?:{_SPELLING}|\d|[.!?]{_SPELLING})*"
_APOSTROPHE = r"(?:['\x92\u2019]|&apos;)"
_ANY_APOSTROPHE = r"(?:['\x92\u2019`\x91\u2018\u201b]|&apos;)"
_CLITIC = rf"{_APOSTROPHE}(?i:re|ve|ll|[msd])"
_NEGATION = rf"[nN]{_ANY_APOSTROPHE}[tT]"
_SPACE = r"[ \t\n\xa0\u2000-\u200a\u3000]"
_PART = rf"(?:[dDoOlL]{_ANY_APOSTROPHE}{_ALNUM})?{_ALNUM}+"
_COMPOUND = rf"{_PART}(?:[-_\u058a\u2010\u2011]{_PART})*"
_ACRONYM = r"[A-Za-z](?:\.[A-Za-z])+"
_DOTTED_COMPOUND = rf"[A-Za-z0-9][A-Za-z0-9.,\xad]*(?:-(?:{_ACRONYM}\.|[A-Za-z0-9\xad]+))+"
_SLASHED_PART = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
_COMPANY = r"[A-Z]+(?:(?:&(?i:amp);|[+&])[A-Z]+)+"
_PAUSE = r"[,;:\u3001]"
_NAME = r"[A-Za-z][A-Za-z0-9_:.-]*"
_TAG = rf"""<(?:[!?][A-Za-z-][^>\n]*|/{_NAME}|{_NAME}(?: +{_NAME}(?: *= *(?:'[^']*'|"[^"]*"))?)* */?) *>"""
_URL_PATH = r"""[^ \t\n"<>|()]+[^ \t\n"<>|.!?(){},-]"""
_EYE = r"[-^x=~<>']"
_FILE_TYPE = _any_word(lexicon.FILE_TYPES)

RULES = (
    # Words that are split in two
    _rule(r"[cCfF]#|[cC]\+\+"),
    _rule(_any_word(" ".join(lexicon.FUSED_WORDS)), spell=lambda token: lexicon.FUSED_WORDS[token.lower()]),
    _rule("'[tT]", before="(?i:is|was)"),
    _rule(_WORD, before=_CLITIC, spell=_without_soft_hyphens),
    _rule(r"[A-Za-z\xad]*[A-MO-Za-mo-z]\xad*", before=_NEGATION, spell=_without_soft_hyphens),
    # Plain words, and those that keep an apostrophe
    _rule(_WORD, spell=_without_soft_hyphens),
    _rule(rf"{_APOSTROPHE}(?i:n{_APOSTROPHE}|em|till?|cause|[2-9]0s)"),
    _rule(rf"'[nN](?={_SPACE})|[\x92\u2019][nN]"),
    _rule(rf"(?i:dunkin|somethin|ol|[ldj]){_APOSTROPHE}"),
    _rule(rf"[A-HJ-XZn]{_ANY_APOSTROPHE}{_LETTER}{{2,}}"),
    _rule(rf"{_LETTER}+[aeiouyAEIOUY]{_ANY_APOSTROPHE}[aeiouA-Z]{_LETTER}*"),
    _rule(rf"{_any_word(lexicon.WORDS_WITH_AN_APOSTROPHE)}|[oO]{_ANY_APOSTROPHE}[oO]"),
    _rule(rf"[yY]{_APOSTROPHE}", before=_LETTER),
    _rule(rf"{_APOSTROPHE}\d\d", before=_SPACE),
    _rule(_CLITIC, before="[^A-Za-z]", spell=_straight_quotes),
    _rule(_NEGATION, before="[^A-Za-z]", spell=_straight_quotes),
    # Web and email addresses, and markup
    _rule(_TAG, spell=_unbroken),
    _rule(r"""(?i:https?)://[^ \t\n"<>|(){}]+[^ \t\n"<>|.!?(){},-]"""),
    _rule(rf"""(?i:www)\.(?:[^ \t\n"<>|.!?(){{}},]+\.)+[A-Za-z]{{2,4}}(?:/{_URL_PATH})?"""),
    _rule(rf"""(?:[^ \t\n"`'<>|.!?(){{}},-_$]+\.)+(?i:com|net|org|edu)(?:/{_URL_PATH})?"""),
    _rule(
        r"""(?:<|&lt;)?[A-Za-z0-9][^ \t\n"<>|(){}\xa0]*"""
        r"""@(?:[^ \t\n"<>|(){}.\xa0]+\.)*[^ \t\n"<>|(){}.\xa0]+>?"""
    ),
    _rule(rf"@[A-Za-z_][A-Za-z_0-9]*|#{_SPELLING}+"),
    _rule(r"&(?i:ht|tl|ur|lr|qc|ql|qr|odq|cdq|#\d+);"),
    # Numbers
    _rule(r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}"),
    _rule(r"[-+]?(?:\d*(?:[.:,\xad\u066b\u066c]\d+)+|\d+)", spell=_without_soft_hyphens),
    _rule(r"[\u207a\u207b\u208a\u208b]?(?:[\u2070\xb9\xb2\xb3\u2074-\u2079]+|[\u2080-\u2089]+)"),
    _rule(r"(?:\d{1,4}[- \xa0])?\d{1,4}(?:\\?/|\u2044)\d{1,4}", spell=_unbroken),
    _rule(
        r"(?:\([0-9]{2,3}\)[ \xa0]?|\+{0,2}(?:[0-9]{2,4}[- \xa0])?[0-9]{2,4}[- \xa0])"
        r"[0-9]{3,4}[- \xa0]?[0-9]{3,5}",
        spell=_named_brackets,
    ),
    _rule(r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}"),
    _rule(r"[A-Z]*\$"),
    # Full stops that stay
    _rule("[A-Za-z]", before=rf"\.{_SPACE}+(?:{_any_word(lexicon.SENTENCE_OPENERS)}|{_TAG}){_SPACE}"),
    _rule(rf"{_any_word(lexicon.CLOSING_ABBREVIATIONS)}\.", before=r"[\s\S]{0,2}"),
    _rule(rf"(?:{_any_word(lexicon.OTHER_ABBREVIATIONS)}|{_ACRONYM}|[A-Za-z])\."),
    _rule(rf"{_any_word(lexicon.ABBREVIATIONS_BEFORE_A_NUMBER)}\.", before=rf"{_SPACE}?\d"),
    _rule(
        rf"(?:{_WORD}|{_DOTTED_COMPOUND}|{_COMPOUND}|{_COMPANY})\.",
        before=_PAUSE,
        spell=_without_soft_hyphens,
    ),
    _rule(
        rf"(?:{_SPELLING}|\d)+(?:\.(?:{_SPELLING}|\d)+)*\.{_FILE_TYPE}",
        before=rf"{_SPACE}|[.?!,]",
    ),
    # Compounds
    _rule(_DOTTED_COMPOUND, spell=_without_soft_hyphens),
    _rule(_COMPOUND),
    _rule(rf"{_SLASHED_PART}(?:\\?/{_SLASHED_PART}){{1,2}}"),
    _rule(_COMPANY, spell=lambda token: re.sub("(?i)&amp;", "&", token)),
    _rule(r"(?i:-[lr][rsc]b-|pro-|anti-|s&(?:amp;)?(?:p-500|ls))"),
    # Emoticons
    _rule(r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]", before="[^A-Za-z0-9]", spell=_named_brackets),
    _rule(rf"{_EYE}_{_EYE}|\({_EYE}[_.]?{_EYE}\)|\([\^x=~<>']-[\^x=~<>'`]\)", spell=_named_brackets),
    # Punctuation and symbols
    _rule(r"\.{3,5}|(?:\.[ \xa0]){2,4}\.|[\x85\u2026]", spell=lambda _: "..."),
    _rule(r"-+", spell=lambda token: "--" if 3 <= len(token) <= 4 else token),
    _rule(r"[?!]+|@+|#+|_+|\*+|(?:\\\*){1,3}|<<|>>"),
    _rule(r"""''|["']""", spell=lambda _: "'"),
    _rule(r"[`\x91-\x94\u2018-\u201f\u2039\u203a\xab\xbb]{1,2}", spell=_straight_quotes),
    _rule("'", before=r"[A-Za-z][^ \t\n\xa0]"),
    _rule(_CLITIC, spell=_straight_quotes),
    _rule(
        "(?i:{})".format("|".join(map(re.escape, lexicon.RESPELLINGS))),
        spell=lambda t: lexicon.RESPELLINGS[t.lower()],
    ),
    _rule(f"[{lexicon.SYMBOLS}]"),
)
