"""Choosing a picture's text from its captions, its words and its page."""

from pathlib import Path

import pytest
from PIL import Image

import limner
from limner.alt.descriptions import Describer, Seen
from limner.alt.documents import Document
from limner.alt.generators import Site
from limner.captions import Candidate, Caption
from limner.reading.lines import Line
from limner.reading.reader import Reading
from limner.reading.titles import find_title


def described(caption, page="", name="a.png", min_support=None, after=""):
    path = Path("/site/page.md")
    content = f"{page}\n\n![]({name})\n\n{after}".encode()
    document = Document(path, path, path, path.parent, Site(path.parent), content)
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
    title = find_title(read, form, 400, 400)
    reading = Reading(read, title, is_title=bool(title))
    return Caption(text or f"A {form}.", 1, "image", "mfeam", support=0.99, form=form, reading=reading)


@pytest.mark.parametrize(
    ("support", "usable", "doubt"), [(0.9, 0.8, None), (0.6, 0.58, "may be wrong"), (0.99, 0.6, "too little")]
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
    caption = lettered("screenshot", *WINDOW[:8], text="A screenshot of a web page with a green header.")
    found = described(
        caption, "In the Mixer settings dialog, set the buffer size, the output device and the pitch."
    )
    assert found.doubt is None
    assert found.text.startswith('A screenshot of the "Mixer settings" dialog, showing ')
    assert '"Buffer size", "Output device"' in found.text
    assert "pitch" not in found.text
    assert described(caption, "Something else entirely.").doubt


def test_a_text_that_leaves_out_most_of_the_words_is_left_for_a_person():
    rows = [(f"row{row} holds{row} data{row}.", 300, 60 + 30 * row) for row in range(10)]
    assert described(lettered("screenshot", *WINDOW[:5]), "## Mixer settings").doubt is None
    found = described(lettered("screenshot", *WINDOW[:5], *rows), "## Mixer settings")
    assert found.text.startswith('A screenshot of the "Mixer settings" window, showing "Sample rate"')
    assert "leaves out most" in found.doubt


def test_the_labels_of_a_crowded_screen_are_not_given_to_its_top_window():
    rows = [("Some sample data.", 300, 60 + 30 * row) for row in range(40)]
    found = described(lettered("screenshot", *WINDOW, *rows), "Open the Mixer settings window.")
    assert found.text.startswith('A screenshot showing "Mixer settings", ')


def test_the_subject_is_not_said_again_as_a_label():
    found = described(BOXES, "## Worker", name="worker.png")
    assert found.text == 'A diagram of "Worker", showing "Queue" and "Store".'


def test_a_doubtful_or_private_line_is_not_quoted():
    lines = [
        ("Sample rate", 20, 60),
        ("Bufler size", 20, 90, {"least_score": 0.6}),
        ("ada@example.org", 20, 120),
    ]
    assert described(lettered("diagram", *lines)).text == 'A diagram showing "Sample rate".'


def test_a_label_in_quotes_keeps_both_or_neither():
    caption = lettered("diagram", ('"detail":', 20, 60), ('"size": Large', 20, 120))
    assert described(caption).text == """A diagram showing "detail" and "'size': Large"."""


def test_a_chart_gets_its_title_and_its_axes():
    ticks = [(str(value), 40, 260 - value * 5) for value in (10, 20, 30)]
    ticks += [(str(value), value * 10, 280) for value in (10, 20, 30)]
    upright = ("Rain", 5, 130, {"slope": 90, "right": 25, "bottom": 170})
    caption = lettered(
        "chart", ("Rain in Oslo", 110, 10), upright, ("Day", 195, 310), *ticks, text="A line chart."
    )
    found = described(caption)
    assert (found.text, found.doubt) == ('A line chart titled "Rain in Oslo", of "Rain" against "Day".', None)


BOXES = lettered("diagram", ("Queue", 20, 20), ("Worker", 200, 20), ("Store", 380, 20))
SHOWING = 'showing "Queue", "Worker" and "Store".'


@pytest.mark.parametrize(
    ("page", "opening"),
    [
        (
            {"page": "The figure below shows how a worker takes jobs."},
            "A diagram of how a worker takes jobs,",
        ),
        ({"page": "Start it. The job queue looks like this:"}, "A diagram of the job queue,"),
        ({"page": "## Job flow", "name": "job-flow.png"}, 'A diagram of "Job flow",'),
    ],
)
def test_the_page_says_what_a_picture_is_of(page, opening):
    found = described(BOXES, **page)
    assert (found.text, found.doubt) == (f"{opening} {SHOWING}", None)


@pytest.mark.parametrize(
    "page",
    [
        {},
        {"page": "## Job flow"},
        {"page": "A worker takes jobs from the queue."},
        {"page": "The figure below shows the monthly prices."},
        {"page": "The job queue looks like this:\n\nOr else it does not."},
        {"after": "*Figure 2: The path of a job. It is long.*"},
        {"page": "## Job flow", "name": "job-flow.png", "after": "*The job flow*"},
    ],
)
def test_labels_alone_are_left_for_a_person(page):
    found = described(BOXES, **page)
    assert found.text == f"A diagram {SHOWING}"
    assert "what it is a picture of" in found.doubt


def test_a_top_label_is_no_title_unless_the_page_agrees():
    caption = lettered("diagram", ("User key", 20, 10), ("Hash", 20, 90), ("Table", 200, 90))
    assert described(caption, "Take the user key.").doubt
    assert described(caption, "## User key").text == 'A diagram of "User key", showing "Hash" and "Table".'


def test_the_page_spells_what_looks_alike_and_vouches_for_names():
    caption = lettered("diagram", ("Baselmage", 20, 20), ("LO file", 200, 20), ("CompoudMixin", 380, 20))
    found = described(caption, "A BaseImage, an L0 file and a CompoundMixin")
    assert found.text == 'A diagram showing "BaseImage" and "L0 file".'


def test_a_message_is_given_in_full_but_columns_are_not():
    message = lettered("screenshot", ("The disk is almost full,", 0, 0), ("so nothing was saved", 0, 30))
    assert (
        described(message).text == 'A screenshot that reads "The disk is almost full, so nothing was saved".'
    )
    assert described(lettered("screenshot", ("What is free now", 0, 0), ("What is in use", 200, 0))).doubt


def test_a_logo_is_its_name_if_its_file_says_so():
    caption = lettered("logo", ("Q", 0, 0), ("Quillon", 40, 0))
    assert described(caption, name="logo.png").text == "Quillon logo"
    assert described(caption, name="quillon.png").text == "Quillon logo"
    assert described(caption, name="burgers.png").doubt


@pytest.mark.parametrize(("label", "is_decoration"), [("Try Quillon today", True), ("Sponsor", False)])
def test_a_banner_with_words_of_its_own_is_no_decoration(tmp_path, label, is_decoration):
    Image.new("RGB", (240, 60)).save(tmp_path / "a.png")
    (tmp_path / "a.html").write_text(f'<a href="https://example.org">{label} <img src="a.png"></a>')
    captioner = limner.load("mfeam")
    captioner.caption_many = lambda *_, **__: [lettered("graphic", ("Try Quillon", 0, 0))]
    [image] = limner.fill_alt(tmp_path, captioner=captioner).images
    assert (image.caption, bool(image.left)) == (("", False) if is_decoration else (None, True))
