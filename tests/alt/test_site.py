"""limner alt on a folder."""

import base64
import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from lxml import html

import limner
from builders import EXAMPLES, draw_chart, paint, run_slim
from limner.alt.documents import SYNTAXES
from limner.alt.walk import UNREAD
from limner.cli.alt import alt


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paint({"site/images/a b.png": "red", "site/docs/night.png": "black", "private.png": "red"})
    Path("site/docs/link.png").symlink_to(tmp_path / "private.png")
    return Path("site")


@pytest.fixture
def fill(image_model):
    return lambda *paths, **options: limner.fill_alt(
        paths, captioner=limner.load(image_model), **{"min_support": 0} | options
    )


def test_sources_are_resolved_and_every_other_byte_stays(site, fill):
    data = base64.b64encode(Path("private.png").read_bytes()).decode()
    sources = [
        "../images/a%20b.png?v=1",
        "/images/a b.png#top",
        "..\\images\\a b.png",
        f"data:image/png;base64,{data}",
    ]
    content = b"caf\xe9\r\n" + "".join(f'<img src="{each}">\r' for each in sources).encode()
    (page := site / "docs/page.html").write_bytes(content)
    page.chmod(0o640)

    assert (fill(site).diff.count("a red square"), page.read_bytes()) == (4, content)
    assert not fill(site, write=True).failed
    assert page.read_bytes() == content.replace(b"<img", b'<img alt="a red square"')
    assert page.stat().st_mode & 0o777 == 0o640
    assert fill(site, write=True) == limner.AltReport()


@pytest.mark.parametrize(
    ("source", "cause", "is_failure"),
    [
        ("https://127.0.0.1:9/a.png", "fetches nothing", False),
        ("//127.0.0.1:9/a.png", "fetches nothing", False),
        ("../../private.png", "lies outside", True),
        ("/%2e%2e/private.png", "lies outside", True),
        ("link.png", "lies outside", True),
        ("gone.png", "no such file", True),
        ("a%00.png", "not a valid address", True),
    ],
)
def test_what_cannot_be_captioned_is_named_and_the_rest_goes_on(site, fill, source, cause, is_failure):
    (page := site / "docs/page.md").write_text(f"![](night.png)\n\n![]({source})\n")
    report = fill(site, write=True)
    assert page.read_text() == f"![=night 'sky'](night.png)\n\n![]({source})\n"
    assert (report.images[1].line, bool(report.failed)) == (3, is_failure)
    assert cause in report.images[1].left


def test_a_file_by_itself_needs_a_root_for_pictures_above_it(site, fill):
    (page := site / "docs/page.md").write_text("![](../images/a%20b.png)")
    assert "--root" in fill(page).images[0].left
    assert fill(page, root=site).images[0].caption == "a red square"


def test_a_document_that_is_edited_meanwhile_is_kept(site, image_model, monkeypatch):
    (page := site / "page.md").write_text("![](docs/night.png)")
    captioner = limner.load(image_model)
    caption_many = captioner.caption_many
    monkeypatch.setattr(
        captioner,
        "caption_many",
        lambda *args, **more: page.write_text("Mine") and caption_many(*args, **more),
    )
    [error] = limner.fill_alt(site, write=True, captioner=captioner, min_support=0).failed
    assert (error.cause.split(";")[0], page.read_text()) == ("it was edited meanwhile", "Mine")


def test_a_model_without_a_reviewer_is_not_trusted_by_default(site, fill):
    (page := site / "page.md").write_text("![](docs/night.png)")
    assert "--min-support 0" in fill(site, write=True, min_support=None).images[0].left
    assert page.read_text() == "![](docs/night.png)"


def command(*arguments):
    return CliRunner().invoke(alt, list(map(str, arguments)), catch_exceptions=False)


def test_from_the_first_run_to_a_green_check(site):
    (site / "cat.jpg").write_bytes((EXAMPLES / "photo.jpg").read_bytes())
    draw_chart(site / "chart.png")
    (page := site / "page.md").write_text("# Pets\n![](cat.jpg)\n\n![](docs/night.png)\n")
    (chart := site / "rain.rst").write_text(".. image:: chart.png")
    checked = run_slim("alt", page, "--check")
    assert (checked.returncode, checked.stdout.splitlines()[0]) == (
        1,
        f"{page}, line 2: cat.jpg: no alt text",
    )

    cat = limner.load().caption(site / "cat.jpg").text  # It also builds the graphs.
    shown = run_slim("alt", site)
    assert "line 4: docs/night.png: it is an icon" in shown.stderr
    subprocess.run(["git", "apply", "-p0"], input=shown.stdout, text=True, check=True)
    assert page.read_text().split("\n")[1] == f"![{cat}](cat.jpg)"
    assert 'chart titled "Rainfall in Oslo", of "Millimetres" against "Month"' in chart.read_text()
    assert command(site, "--write").stdout == ""

    page.write_text(page.read_text().replace("![]", "![The sky at night]"))
    assert command(site, "--check").exit_code == 0


def test_a_check_gives_json_and_annotations_and_fails_on_what_it_cannot_read(site):
    (site / "a,b.md").write_text("\n![](<100%\u2028.png>)")
    (site / "c.adoc").write_text("image::a.png[]")
    assert json.loads(command(site, "--check", "--json").stdout) == {
        "images": [{"document": "site/a,b.md", "line": 2, "source": "100%\u2028.png", "left": "no alt text"}],
        "unread": ["site/c.adoc"],
        "failed": [],
    }
    first, second = command(site, "--check", "--format", "github").stdout.splitlines()
    assert first == "::error file=site/a%2Cb.md,line=2,title=Alt text::100%25\\u2028.png: no alt text"
    assert second.startswith("::error file=site/c.adoc,")

    unread = command(site, "--check", "--exclude", "*.md")
    assert (unread.exit_code, "1 .adoc file not read" in unread.stdout) == (1, True)
    assert command(site, "--check", "--exclude", "*.md", "--exclude", "*.adoc").exit_code == 0


def test_the_report_shows_each_picture_with_its_page_and_text_stays_text(site, image_model):
    (site / "page.md").write_text(
        "# \\<b>Night\n\nStars \\<i> ![](docs/night.png) ![image](/images/a%20b.png)"
    )
    for _ in range(2):
        command(site.absolute(), "--model", image_model, "--min-support", 0, "--report", site / "alt.html")
    page = html.parse(site / "alt.html")
    left, filled = page.findall(".//figure")
    assert "a red square" in left.text_content() and "is a placeholder" in left.text_content()
    assert "=night 'sky'" in filled.text_content() and "site/page.md:3" in filled.text_content()
    assert filled.find("img").get("src").startswith("data:image/jpeg")
    assert (page.findtext(".//h3"), page.findall(".//i")) == ("<b>Night", [])
    assert str(Path.cwd()) not in (site / "alt.html").read_text()


def test_the_report_replaces_no_page_of_the_site(site):
    (page := site / "index.html").write_text("Mine")
    with pytest.raises(limner.UsageError, match="not a report"):
        command(site, "--check", "--report", page)
    assert page.read_text() == "Mine"


def test_the_hook_is_given_every_kind_of_document(site):
    [hook] = yaml.safe_load((EXAMPLES.parent / ".pre-commit-hooks.yaml").read_text())
    assert [each for each in [*SYNTAXES, *UNREAD] if not re.search(hook["files"], f"a{each}")] == []
    (page := site / "docs/page.md").write_text("![](../images/a%20b.png)")
    assert command(*hook["entry"].split()[2:], page).exit_code == 1
