"""Turns the tokens that copy a concept into ordinary ones, with the right article and number.

A network that is offered K concepts has 2K tokens beyond its vocabulary: a singular and a plural for each.
"""

import re
from collections.abc import Sequence
from itertools import chain

from limner.english.concepts import Concept
from limner.english.phrases import article_for
from limner.english.words import FUNCTION_WORDS
from limner.store.tokenizer import CaptionTokenizer

_NO_ADJECTIVE = re.compile(r".*ing|.*[^s]s|few|couple|dozen|")


def copy_token(tokenizer: CaptionTokenizer, place: int, plural: bool) -> int:
    return len(tokenizer) + 2 * place + plural


def spell(tokenizer: CaptionTokenizer, tokens: Sequence[int], offered: Sequence[Concept]) -> str:
    """Return the text of tokens that may copy the `offered` concepts."""
    return tokenizer.decode(
        list(chain(*expand(tokenizer, tokens, offered)))
        if max(tokens, default=0) >= len(tokenizer)
        else tokens
    )


def spell_roughly(tokenizer: CaptionTokenizer, tokens: Sequence[int], offered: Sequence[Concept]) -> str:
    """Like `spell`, and far quicker, but an article may be wrong and a letter of several bytes is lost."""
    size = len(tokenizer)
    return "".join(
        [
            tokenizer.decode_token(each) if each < size else " " + _name(each - size, offered)
            for each in tokens
        ]
    )


def _name(number: int, offered: Sequence[Concept]) -> str:
    place, plural = divmod(number, 2)
    return (plural and offered[place].plural) or offered[place].name


def expand(tokenizer: CaptionTokenizer, tokens: Sequence[int], offered: Sequence[Concept]) -> list[list[int]]:
    """Return the ordinary tokens that each token stands for. An article that must go stands for none."""
    size = len(tokenizer)
    pieces = [[token] for token in tokens]
    for at in [at for at, token in enumerate(tokens) if token >= size]:
        place, plural = divmod(tokens[at] - size, 2)
        concept = offered[place]
        pieces[at] = tokenizer.encode_word(_name(tokens[at] - size, offered))

        # The network writes the article before it has chosen the noun, so the article is put right here.
        words = [tokenizer.decode_token(token).strip() if token < size else "" for token in tokens]
        start = next((each for each in reversed(range(at)) if words[each].lower() in FUNCTION_WORDS), 0)
        # A verb or a word of number in between means that the article belongs to another noun.
        between = words[start + 1 : at]
        is_article = words[start].lower() in ("a", "an") and not tokenizer.continues_word(tokens[start])
        if not is_article or any(map(_NO_ADJECTIVE.fullmatch, between)):
            continue
        following = (words[at + 1] or "name" * (tokens[at + 1] >= size)) if at + 1 < len(words) else ""
        is_head = not following.isalpha() or following in FUNCTION_WORDS or following.endswith("ing")
        if is_head and (plural or not concept.article):  # "Rice on a plate", but "a rice bowl".
            pieces[start] = []
        elif start == at - 1:
            article = concept.article or article_for(concept.name.lower())
            pieces[start] = tokenizer.encode_word(words[start][0] + article[1:])
    return pieces
