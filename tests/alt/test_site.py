"""limner alt on a folder."""

import base64
import subprocess
from pathlib import Path

import pytest

import limner
from builders import EXAMPLES, paint, run_limner, run_slim


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paint({"site/images/a b.png": "red", "site/docs/night.png": "black", "private.png": "red"})
    Path("site/docs/link.png").symlink_to(tmp_path / "private.png")
    return Path("site")


@pytest.fixture
def fill(image_model):
    return lambda *paths, **options: limner.fill_alt(paths, captioner=limner.load(image_model), **options)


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
    [error] = limner.fill_alt(site, write=True, captioner=captioner).failed
    assert (error.cause.split(";")[0], page.read_text()) == ("it was edited meanwhile", "Mine")


def test_the_command_checks_shows_a_patch_and_leaves_the_doubtful(site):
    (site / "cat.jpg").write_bytes((EXAMPLES / "photo.jpg").read_bytes())
    (page := site / "page.md").write_text("# Pets\n![](cat.jpg)")
    checked = run_slim("alt", site, "--check")
    assert (checked.returncode, checked.stdout) == (1, "site/page.md, line 2: cat.jpg: no alt text\n")

    doubtful = run_limner("alt", site, "--write", "--min-support", 1)
    assert (doubtful.returncode, doubtful.stdout) == (0, "")
    assert "its caption has support" in doubtful.stderr

    subprocess.run(["git", "apply", "-p0"], input=run_slim("alt", site).stdout, text=True, check=True)
    assert page.read_text() == f"# Pets\n![{limner.load().caption(site / 'cat.jpg').text}](cat.jpg)"
    assert run_slim("alt", site, "--check").returncode == 0
