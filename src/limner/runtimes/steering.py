"""Turn wishes about a caption's words into the tokens and the rule that a search follows."""

from dataclasses import replace

from limner.config import END, START, Decoding
from limner.errors import UsageError
from limner.search import Steering
from limner.store.tokenizer import CaptionTokenizer
from limner.wording import WordRules


def steer(
    tokenizer: CaptionTokenizer, decoding: Decoding, rules: WordRules | None = None, prefix: str = ""
) -> Steering:
    words = tokenizer.encode([prefix])[0] if prefix else []
    rules = replace(rules or WordRules(), no_repeat=decoding.no_repeat)

    def allows(tokens: list[int]) -> bool:
        return rules.allows(tokenizer.decode(words + tokens), ends=tokens[-1] == END)

    return Steering(
        opening=(start_token(tokenizer, decoding.style), *words),
        reserved=tokenizer.reserved,
        allows=allows if rules else None,
        may_end_early=rules.max_words is not None,
    )


def start_token(tokenizer: CaptionTokenizer, style: str | None) -> int:
    if style is not None and style not in tokenizer.styles:
        raise UsageError(f"the model has no style {style!r}; it has {', '.join(tokenizer.styles) or 'none'}")
    return START if style is None else tokenizer.styles[style]
