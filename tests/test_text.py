import logging

import pytest

from limner import progress
from limner.english.wording import as_sentence, normalize
from limner.text import as_alt_text, printable, without_place


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A dog , a  man 's hat .", "a dog, a man's hat"),
        ("It is n't .5 m\nwide!", "it isn't .5 m wide"),
        ("...", "..."),
    ],
)
def test_normalize(caption, expected):
    assert normalize(caption) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [("a TV", "A TV."), ("été,", "Été."), ("is it?", "Is it?"), ("犬。", "犬。"), ("", "")],
)
def test_as_sentence(caption, expected):
    assert as_sentence(caption) == expected


def test_printable_spells_out_what_a_terminal_would_obey():
    assert printable("é犬\x1b[2J\n\udcff") == "é犬\\x1b[2J\\n\\udcff"


def test_the_time_left_counts_neither_earlier_work_nor_a_slow_start(monkeypatch, caplog):
    clock = iter([0, 500, 520, 540, 560])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with caplog.at_level(logging.INFO, "limner"):
        assert list(progress.track("abcd", "Training", total=14, done=10)) == ["a", "b", "c", "d"]
    assert caplog.messages == ["Training: 13 of 14, 20.0 s each, 0:00:20 left"]


@pytest.mark.parametrize(
    "name", [r"C:\Users\ada\a.png", "~ada/a.png", "file:///home/ada/a.png", r"\\nas\ada\a.png"]
)
def test_another_systems_path_is_cut_too(name):
    assert (without_place(name), without_place("train/a.png")) == ("a.png", "train/a.png")


def test_long_alt_text_is_cut_after_a_word_or_else_anywhere():
    assert as_alt_text("a dog " * 50) == "a dog " * 41 + "a…"
    assert as_alt_text("犬" * 300) == "犬" * 249 + "…"
