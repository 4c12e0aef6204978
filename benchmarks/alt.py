"""Time limner alt on a site, and on one with ten times the images or the pages.

    python benchmarks/alt.py [--images 400] [--pages 100]

Every image shows the same picture, so the model's part is one caption. That is made beforehand, and only the
rest is timed: reading, deciding, the diff and writing. It exits with 1 if a target is missed.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from captioning import missed, report

import limner

PHOTO = Path(__file__).parents[1] / "examples" / "photo.jpg"
SECTIONS = {
    ".html": '<h2>Step {0}</h2>\n<p>Then <a href="#s{0}">look</a> at it.</p>\n<img src="a.jpg">\n',
    ".md": "## Step {0}\n\n[Look](#s{0}).\n\n!!! note\n\n    ![]({{{{ site.baseurl }}}}/a.jpg)\n\n",
    ".mdx": '## Step {0}\n\nThen look at it.\n\n<img src={{require("./a.jpg")}} />\n\n',
    ".rst": "Step {0}\n------------\n\nThen *look* at it.\n\n.. image:: a.jpg\n\n",
    ".ipynb": "## Step {0}\n\nThen look at it.\n\n![](a.jpg)",
}


def page(suffix: str, images: int) -> str:
    sections = [SECTIONS[suffix].format(number) for number in range(images)]
    cells = [{"cell_type": "markdown", "source": each} for each in sections]
    return json.dumps({"cells": cells}, indent=1) if suffix == ".ipynb" else "".join(sections)


def seconds(captioner: limner.Captioner, suffix: str, pages: int, images: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(PHOTO, Path(folder, "a.jpg"))
        for number in range(pages):
            Path(folder, f"{number}{suffix}").write_text(page(suffix, images))
        start = time.process_time()
        done = limner.fill_alt(folder, write=True, captioner=captioner)
        taken = time.process_time() - start
    assert sum(not each.left for each in done.images) == pages * images
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=400, help="in the smaller page")
    parser.add_argument("--pages", type=int, default=100, help="in the smaller site")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    captioner = limner.load("mfeam")
    captions = [captioner.caption(PHOTO, count=4)]
    captioner.caption_many = lambda *_, **__: captions
    cases = [(f"one {each} page", each, (1, given.images), (1, 10 * given.images)) for each in SECTIONS]
    for name, suffix, *sizes in [*cases, ("Markdown pages", ".md", (given.pages, 2), (10 * given.pages, 2))]:
        turns = [[seconds(captioner, suffix, *each) for each in sizes] for _ in range(given.repeats)]
        small, large = map(median, zip(*turns, strict=True))
        print(f"{name}: {small:.2f} s, and {large:.2f} s for ten times as much")
        report("ratio", large / small, most=12)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
