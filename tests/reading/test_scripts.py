"""Text in a script that the recogniser lacks is not quoted, and Latin text still is."""

# ruff: noqa: RUF001

from pathlib import Path

import matplotlib
import pytest
from PIL import Image, ImageDraw, ImageFont

import limner
from builders import EXAMPLES
from limner.reading import ocr
from limner.reading.lines import as_text
from limner.review.sentences import SentenceCheck

FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"


def sign(*lines):
    picture = Image.new("RGB", (640, 80 + 90 * len(lines)), "navy")
    for row, text in enumerate(lines):
        place = (320, 85 + 90 * row)
        ImageDraw.Draw(picture).text(place, text, "white", ImageFont.truetype(FONT, 56), anchor="mm")
    return picture


@pytest.fixture(scope="module")
def captioner():
    return limner.load()


def test_a_misreading_reaches_neither_the_caption_nor_the_text(captioner):
    caption = captioner.caption(sign("РЕСТОРАН"), read=True)
    assert ('"' in caption.text, caption.picture_text) == (False, None)
    caption = captioner.caption(sign("РЕСТОРАН", "RESTAURANT"), read=True)
    assert ('"RESTAURANT"' in caption.text, caption.picture_text) == (True, "RESTAURANT")


@pytest.mark.parametrize(
    "text",
    ["МОСКВА", "ТАКСИ", "КАССА", "сахар", "ΤΑΒΕΡΝΑ", "ΕΞΟΔΟΣ", "Ελλάδα", "Hotel МОСКВА", "נוסע", "հաց"],
)
def test_another_script_is_read_rightly_or_not_at_all(text):
    assert set(as_text(ocr.read_lines(sign(text))).split()) <= set(text.split())


@pytest.mark.parametrize(
    "text", ["TAXI", "HOT TEA", "MEXICO", "KOMATEX", "Bäckerei", "Wyjście", "HET", "5 μmol"]
)
def test_latin_text_is_read(text):
    assert as_text(ocr.read_lines(sign(text))).replace("µ", "μ") == text


def test_a_word_of_either_script_goes_with_its_neighbours():
    assert ocr.read_lines(sign("МЕСТ", "НЕТ")) == []


@pytest.mark.parametrize("name", ["PECTOPAH", "'PECTOPAH'", "caxap", "Ресторан"])
def test_a_larger_model_may_not_bring_a_misreading_back(captioner, name):
    embedding = captioner.embed(EXAMPLES / "photo.jpg")
    [seen] = captioner.models.image.observe([embedding])
    check = SentenceCheck(seen.evidence, seen.is_likely, "", True)
    assert check.kept("The cat is near it.")
    assert not check.kept(f"The cat is near {name}.")
