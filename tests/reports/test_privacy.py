"""A page that people pass on does not tell where its files lie."""

import re
from pathlib import Path

import lxml.html
import pytest

import limner
from builders import paint, run_limner
from limner.library.listing import format_hits


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "users/ada.lovelace"
    paint(
        {home / "photos/2023/a #1.png": "red", home / "photos/2024/a #1.png": "red", home / "b.png": "blue"}
    )
    monkeypatch.setenv("HOME", str(home))
    return home


def words_of(page):
    return re.sub(r'"data:[^"]*"', "", page)


def test_a_contact_sheet_holds_no_absolute_path(home, tmp_path, image_model):
    library = limner.Library(tmp_path / "library.db")
    library.add(home, model=image_model)
    sheet = home / "photos/sheet.html"
    assert not run_limner(
        "search", "--like", home / "b.png", "--library", library.path, "-o", sheet
    ).returncode
    page = lxml.html.fromstring(text := sheet.read_text(encoding="utf-8"))
    assert "lovelace" not in text
    assert page.findtext(".//h1") == "Like b.png"
    assert sorted(page.xpath("//@href")) == ["2023/a%20%231.png", "2024/a%20%231.png"]
    names = sorted(each.partition(" · ")[2] for each in page.xpath("//small/text()"))
    assert names == ["2023/a #1.png", "2024/a #1.png", "b.png"]

    for output in (None, Path("/sheet.html"), tmp_path / "sheet.html", tmp_path / "elsewhere/sheet.html"):
        text = words_of(format_hits([library.search("any")], "html", "", False, output))
        assert not re.search("lovelace|users|href", text)


def test_a_report_holds_no_absolute_path(home, image_model):
    rows = f"path,caption\n{home}/b.png,blue\n../../ada.lovelace/photos/2023/a #1.png,red\n"
    (data := home / "photos/data.csv").write_text(rows)
    options = ["--split", "all", "--metrics", "rouge_l", "--report", report := home / "report.html"]
    assert not run_limner("evaluate", "--data", data, "--model", image_model, *options).returncode
    text = words_of(report.read_text(encoding="utf-8"))
    assert [each in text for each in ("b.png", "lovelace", str(image_model.parent))] == [True, False, False]
