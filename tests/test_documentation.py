"""The parts of the documentation that can be checked against the code."""

import dataclasses
import inspect
import re
import sys
import threading
from pathlib import Path

import pytest

import limner
from builders import EXAMPLES

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
PAGES += [ROOT / folder / "README.md" for folder in ("benchmarks", "labels")]


def public_objects():
    for name in limner.__all__:
        value = getattr(limner, name)
        yield pytest.param(value, id=name)
        for member, found in vars(value).items() if inspect.isclass(value) else ():
            if not member.startswith("_") and (inspect.isfunction(found) or isinstance(found, property)):
                yield pytest.param(getattr(found, "fget", found), id=f"{name}.{member}")


@pytest.mark.parametrize("value", list(public_objects()))
def test_a_public_docstring_covers_each_argument(value):
    assert value.__doc__
    if dataclasses.is_dataclass(value):
        names = inspect.get_annotations(value)
    else:
        names = inspect.signature(value).parameters if inspect.isfunction(value) else ()
    assert [name for name in names if name not in ("self", "_") and f"{name}: " not in value.__doc__] == []


def test_the_architecture_page_follows_a_photo_through_the_files_that_run():
    limner.load().caption(EXAMPLES / "photo.jpg")  # A first use also builds the graphs.
    package, ran = Path(limner.__file__).parent, set()

    def watch(frame, event, _):
        if event == "call" and (path := Path(frame.f_code.co_filename)).is_relative_to(package):
            ran.add(path.relative_to(package).as_posix())

    load = limner.load
    threading.setprofile(watch)
    sys.setprofile(watch)
    try:
        load().caption(EXAMPLES / "photo.jpg")
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    section = (ROOT / "docs/architecture.md").read_text().split("## A photo's way")[1].split("\n## ")[0]
    assert set(re.findall(r"`([\w/]+\.py)`", section)) == ran


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text())
    for link in re.findall(r"\]\((?!http)([^)]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                link
            )
