"""Choosing a picture's text from its captions, its words and its page."""

from pathlib import Path

import pytest

from limner.alt.descriptions import Describer, Seen
from limner.alt.documents import Document
from limner.alt.generators import Site
from limner.captions import Candidate, Caption
from limner.reading.lines import Line
from limner.reading.reader import Reading


def described(caption, page="", name="a.png", min_support=None):
    path = Path("/site/page.md")
    document = Document(path, path, path, path.parent, Site(path.parent), f"{page}\n\n![]({name})".encode())
    describer = Describer(document, min_support)
    *earlier, image = document.images
    for each in earlier:
        describer.hear(each, each.alt)
    return describer.describe(image, Path(name), Seen(caption), is_icon=False)


def photo(*wordings):
    """Each is a text, its support, and its chance of being good."""
    best, *others = (Candidate(text, 1, support=support, usable=usable) for text, support, usable in wordings)
    ratings = {"support": best.support, "usable": best.usable}
    return Caption(best.text, 1, "image", "mfeam", alternatives=tuple(others), form="photo", **ratings)


def lettered(form, *lines, text=""):
    """Each line is its text and the left and the top of its box, and may have more of a `Line`."""
    read = [
        Line(
            words,
            **{"score": 1, "size": 20, "left": x, "top": y, "right": x + 10 * len(words), "bottom": y + 20}
            | dict(*more),
        )
        for words, x, y, *more in lines
    ]
    return Caption(text or f"A {form}.", 1, "image", "mfeam", support=0.99, form=form, reading=Reading(read))


@pytest.mark.parametrize(
    ("support", "usable", "doubt"), [(0.9, 0.8, None), (0.6, 0.58, "may be wrong"), (0.99, 0.1, "too little")]
)
def test_only_what_the_reviewer_thinks_good_is_written_unless_a_support_is_given(support, usable, doubt):
    caption = photo(("A dog.", support, usable))
    assert doubt in described(caption).doubt if doubt else described(caption).doubt is None
    assert described(caption, min_support=0).doubt is None
    assert bool(described(caption, min_support=0.7).doubt) == (support < 0.7)


def test_the_page_chooses_among_good_captions_and_cannot_make_a_doubtful_one_good():
    caption = photo(("A dog in a park.", 0.9, 0.8), ("A beagle in a park.", 0.9, 0.78), ("A fox.", 0.3, 0.3))
    assert described(caption).text == "A dog in a park."
    assert described(caption, "Our beagle").text == "A beagle in a park."
    assert described(caption, "Our fox, a fox").text == "A dog in a park."


LABELS = (
    "Sample rate,Buffer size,Output device,Input device,Dither,Latency,Channels,Gain,Monitor,Meter,"
    "Color theme,Start with the system,Keep the window on top"
)
WINDOW = [
    ("Mixer settings", 200, 4),
    *((each, 20, 60 + 30 * row) for row, each in enumerate(LABELS.split(","))),
]


def test_a_screenshot_gets_the_words_that_the_page_speaks_of_and_no_others_of_the_page():
    caption = lettered("screenshot", *WINDOW, text="A screenshot of a web page with a green header.")
    found = described(
        caption, "In the Mixer settings dialog, set the buffer size, the output device and the pitch."
    )
    assert found.doubt is None
    assert found.text.startswith(
        'A screenshot of the "Mixer settings" dialog, showing "Buffer size", "Output device"'
    )
    assert "pitch" not in found.text
    assert described(caption, "Something else entirely.").doubt


def test_a_doubtful_or_private_line_is_not_quoted():
    lines = [
        ("Sample rate", 20, 60),
        ("Bufler size", 20, 90, {"least_score": 0.6}),
        ("ada@example.org", 20, 120),
    ]
    assert described(lettered("diagram", *lines)).text == 'A diagram with the label "Sample rate".'


def test_a_label_in_quotes_keeps_both_or_neither():
    caption = lettered("diagram", ('"detail":', 20, 60), ('"size": large', 20, 120))
    assert described(caption).text == """A diagram with the labels "detail" and "'size': large"."""


def test_a_chart_gets_its_title_and_its_axes():
    ticks = [(str(value), 40, 260 - value * 5) for value in (10, 20, 30)]
    ticks += [(str(value), value * 10, 280) for value in (10, 20, 30)]
    upright = ("Rain", 5, 130, {"slope": 90, "right": 25, "bottom": 170})
    caption = lettered(
        "chart", ("Rain in Oslo", 110, 10), upright, ("Day", 195, 310), *ticks, text="A line chart."
    )
    found = described(caption)
    assert (found.text, found.doubt) == ('A line chart titled "Rain in Oslo", of "Rain" against "Day".', None)


def test_a_few_rows_are_given_in_full_and_a_logo_is_its_name():
    rows = lettered(
        "screenshot", ("Free space", 0, 0), ("12 GB", 200, 0), ("Used space", 0, 30), ("3 GB", 200, 30)
    )
    assert described(rows).text == 'A screenshot that reads "Free space 12 GB; Used space 3 GB".'
    assert (
        described(lettered("graphic", ("Q", 0, 0), ("Quillon", 40, 0)), name="logo.png").text
        == "Quillon logo"
    )
