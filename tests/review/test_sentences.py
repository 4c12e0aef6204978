"""Words that no larger model's sentence may hold."""

from limner.english.words import BARRED
from limner.review.sentences import SentenceCheck


def test_a_barred_word_is_refused_though_it_was_read():
    def kept(word):
        return SentenceCheck(None, lambda _: True, word, is_scene=False).kept(f"It shows a {word}.")

    assert kept("hobby") == "It shows a hobby."
    assert [word for word in sorted(BARRED | {"hobo"}) if kept(word)] == []
