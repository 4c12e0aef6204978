"""Which lines are a title, from their layout alone."""

import pytest

from limner.reading.lines import Line, as_text
from limner.reading.titles import find_title, most_prominent


def line(text, left, top, size=20):
    return Line(text, 1.0, left, top, left + len(text) * size / 2, top + size, size)


TICKS = [line("10", 20, 60), line("5", 30, 200), line("0", 30, 340), line("Years", 275, 370)]
FIELDS = [line("Name", 10, 60), line("Address", 10, 100), line("Cancel", 400, 360)]


@pytest.mark.parametrize(
    ("form", "lines", "title"),
    [
        ("chart", [line("Sales by year", 235, 20), *TICKS], "Sales by year"),
        (
            "chart",
            [line("Sales by year", 235, 5), line("in euros", 260, 28), *TICKS],
            "Sales by year in euros",
        ),
        ("chart", [line("measured", 260, 62), *TICKS], None),  # a legend, level with the axis
        ("chart", [line("measured", 500, 20), *TICKS], None),  # and one to the side
        ("chart", [line("North", 100, 20), line("South", 400, 20), *TICKS], None),
        ("screenshot", [line("Settings", 10, 4), line("X", 570, 4), *FIELDS], "Settings"),
        ("screenshot", [line("File Edit View", 10, 4), *FIELDS], None),
        ("screenshot", [line("Choose a name:", 10, 4), *FIELDS], None),
        ("screenshot", [line("import os", 0, 2), line("import re", 0, 20), line("import sys", 0, 38)], None),
        (
            "poster",
            [line("Tonight only", 240, 9), line("Swan", 220, 99, 80), line("Lake", 220, 185, 80)],
            "Swan Lake",
        ),
        ("photo", [line("Exit", 280, 4), *FIELDS], None),
    ],
)
def test_a_title_is_told_by_its_place(form, lines, title):
    found = find_title(lines, form, 600, 400)
    assert (found and found.text) == title


def test_numbers_are_never_the_most_prominent_words():
    assert most_prominent([line("1500", 0, 0, 90), line("visitors", 0, 200)]).text == "visitors"
    assert most_prominent([line("1500", 0, 0, 90)]) is None


def test_text_is_in_reading_order():
    assert as_text([line("end", 0, 50), line("right", 200, 8), line("left", 0, 12)]) == "left right\nend"
