"""--read with the real models, through files, the command line and a site."""

import csv
import io
import json
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

import limner
from builders import EXAMPLES, draw_chart, draw_text, read_jsonl, run_slim
from limner import CaptionJob, CaptionOptions, UsageError
from limner.datasets import read_dataset
from limner.reading import ocr

CHART = 'A bar chart titled "Rainfall in Oslo".'


@pytest.fixture(scope="module")
def captioner():
    return limner.load()


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    return draw_chart(tmp_path_factory.mktemp("chart") / "chart.png")


def test_a_chart_is_read_without_pytorch_or_a_network(captioner, chart):
    assert "text" not in captioner.caption(chart).to_record()  # It also builds the graphs.
    done = run_slim("caption", chart, "--read", "--format", "jsonl")
    record = json.loads(done.stdout)
    assert (record["caption"], done.stderr) == (CHART, "")
    assert record["text"].startswith("Rainfall in Oslo\n")
    assert record["text"].endswith("May June July\nMonth")
    assert "Millimetres" in record["text"]


def test_a_picture_is_read_upright_from_a_file_that_is_then_closed(captioner, chart):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6

    def files():
        with io.BytesIO() as file:
            Image.open(chart).convert("RGB").rotate(90, expand=True).save(file, "JPEG", quality=95, exif=exif)
            yield file

    [caption] = captioner.caption_many(files(), read=True)
    assert caption.text == " ".join(word.text for word in caption.words) == CHART


def test_large_type_makes_a_poster_or_a_wordmark(captioner, tmp_path):
    lines = [("Harbour", 80, 140), ("Concert", 80, 225), ("Sunday at noon", 24, 380)]
    poster = draw_text(tmp_path / "poster.png", (400, 560), *lines, ground="navy", colour="white")
    wordmark = draw_text(tmp_path / "wordmark.png", (1000, 260), ("Quillon", 300, 4))
    first, second = captioner.caption_many([poster, wordmark], read=True)
    assert (first.text, first.form) == ('A poster titled "Harbour Concert".', "poster")
    assert second.text.endswith(' with the text "Quillon".')


def test_a_photo_without_words_and_a_video_pay_nothing(captioner, monkeypatch):
    monkeypatch.setattr(ocr, "read_lines", lambda _: pytest.fail("it was read"))
    for path in (EXAMPLES / "photo.jpg", EXAMPLES / "clip.mp4"):
        assert captioner.caption(path, read=True) == captioner.caption(path)


@pytest.mark.parametrize("shape", [(1, 1), (3, 3000), (3000, 2)])
def test_a_sliver_has_no_text(shape):
    assert ocr.read_lines(Image.fromarray(np.full((*shape, 3), 255, np.uint8))) == []


def test_rules_on_words_outrank_the_quotation(captioner, chart):
    caption = captioner.caption(chart, read=True, banned="Oslo")
    assert (caption.text, caption.picture_text.split("\n")[0]) == ("A bar chart.", "Rainfall in Oslo")


def test_text_stays_text_in_a_spreadsheet_and_in_a_page(captioner, image_model, tmp_path):
    draw_text(tmp_path / "a.png", (600, 120), ("=SUM(cost) <b>bold</b>", 44, 35))
    CaptionJob(
        tmp_path, model=image_model, options=CaptionOptions(read=True), output=tmp_path / "a.csv"
    ).run()
    [row] = csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text()))
    assert row["text"] == "'=SUM(cost) <b>bold</b>"
    assert read_dataset(tmp_path / "a.csv").items[0].captions[0] == row["caption"]

    (page := tmp_path / "a.html").write_text('<img src="a.png">')
    assert "SUM" not in limner.fill_alt(page, captioner=captioner, read=False, min_support=0).diff
    limner.fill_alt(page, captioner=captioner, write=True, min_support=0)
    assert "=SUM(cost)" in page.read_text()
    assert (page.read_text().count("<"), page.read_text().count('"')) == (1, 4)


def test_the_text_of_an_unwritten_caption_does_not_become_a_label(chart, tmp_path):
    output = tmp_path / "labels.jsonl"
    CaptionJob([chart, EXAMPLES / "photo.jpg"], options=CaptionOptions(read=True), output=output).run()
    first, second = read_jsonl(output)
    del first["caption"]
    output.write_text(f"{json.dumps(first | {'skipped': 'support below 1'})}\n{json.dumps(second)}\n")
    assert [caption for item in read_dataset(output).items for caption in item.captions] == [
        second["caption"]
    ]


def test_without_the_extra_read_says_so_and_alt_goes_on(captioner, chart, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(UsageError, match=r"pip install .*\[read\]"):
        captioner.caption(chart, read=True)
    (page := chart.with_name("page.md")).write_text("![](chart.png)")
    assert "chart.]" in limner.fill_alt(page, captioner=captioner, min_support=0).diff


def test_an_embedding_cannot_be_read(captioner, chart):
    with pytest.raises(UsageError, match="give the picture itself"):
        captioner.caption(captioner.embed(chart), read=True)
