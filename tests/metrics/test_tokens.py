import pytest

from builders import TOKENS
from limner.metrics.ptb import tokenize, tokenize_all


@pytest.mark.parametrize("caption", TOKENS)
def test_tokens(caption):
    assert tokenize(caption) == TOKENS[caption]


def test_the_next_caption_decides_whether_a_last_letter_is_an_initial():
    assert tokenize_all(["plan B.", "A dog", "plan B.", "dogs"]) == ["plan b", "a dog", "plan b.", "dogs"]
