import base64
import io
import shutil
from html.parser import HTMLParser

from PIL import Image

import limner
from builders import run_limner
from limner.datasets import Item
from limner.reports.page import report_page

MARKUP = '"><img src=x onerror=alert(1)>'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_the_report_stands_alone_ranks_the_items_and_keeps_text_as_text(tmp_path, images, clips, image_model):
    folder = shutil.copytree(images[0], tmp_path / "data") / "train"
    shutil.copy(next(iter(clips[1])), folder / f"{MARKUP}.mp4")
    (folder / f"{MARKUP}.txt").write_text("<script>alert(2)</script>")
    options = ["--model", image_model, "--metrics", "rouge_l", "--report", tmp_path / "report.html"]
    assert run_limner("evaluate", "--data", folder.parent, *options).returncode == 0

    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    pictures = [attributes for tag, attributes in page.tags if tag == "img"]
    assert len(pictures) == 7
    assert pictures[4]["alt"] == f"train/{MARKUP}.mp4"  # the first of the worst
    assert not {tag for tag, _ in page.tags} & {"script", "link", "a"}
    assert {"<script>alert(2)</script>", "ohwx, 1banana, <end> tag_list", f"{600 / 7:.1f}"} <= set(page.texts)
    for picture in pictures:
        Image.open(
            io.BytesIO(base64.b64decode(picture["src"].removeprefix("data:image/jpeg;base64,")))
        ).load()


def test_a_caption_in_a_report_stays_text():
    items = [Item("a", ("a dog",), "test"), Item("b", ("a cat",), "test")]
    references = {item.id: item.captions for item in items}
    scores = limner.score({"a": MARKUP, "b": "a cat"}, references, metrics=["rouge_l"])
    page = Page(report_page("Title", scores, items, 10, 0))
    assert MARKUP in page.texts
    assert [attributes["alt"] for tag, attributes in page.tags if tag == "img"] == ["b", "a"]
