"""Time the page's grid in Chromium at 100,000 files, beside the same steps at 1,000.

    python benchmarks/browsing.py PHOTOS

PHOTOS is a folder of JPEGs. Eight are indexed, and the libraries list links to those, with made-up dates,
places and keywords. A step lasts from the click until the thumbnails in view are there. It needs the `dev`
extra and `chromium` on PATH, and exits with 1 if a target is missed.
"""

import argparse
import os
import random
import shutil
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import uvicorn
from captioning import missed, report
from playwright.sync_api import Page, sync_playwright

import limner
from limner.library.database import connect
from limner.server.app import build_app
from limner.server.settings import ServerSettings
from limner.store.database import transaction

FEW, MOST_TIMES_AS_LONG = 1000, 3
STEPS = {
    "the first page": "",
    "the last page": "page={last}",
    "a year": "since=2015&until=2015",
    "a country": "place=Country 1",
    "a keyword, unchecked": "keyword=word 1&checked=false",
}
TIME_A_STEP = """async (search) => {
    const frame = () => new Promise(requestAnimationFrame);
    const started = performance.now();
    document.body.appendChild(Object.assign(document.createElement("a"), { href: `/?${search}` })).click();
    while (document.querySelector("#found[aria-busy]")) await frame();
    const isInView = (each) => each.getBoundingClientRect().top < innerHeight;
    const pictures = [...document.querySelectorAll(".tile img")].filter(isInView);
    if (!pictures.length) throw new Error("no file is shown");
    await Promise.all(pictures.map((each) => each.decode()));
    return performance.now() - started;
}"""


def fill(path: Path, folder: Path, count: int) -> None:
    """List further files that have the contents of those in the library."""
    chance = random.Random(0)
    with connect(path) as database, transaction(database):

        def insert(table: str, row: dict) -> None:
            marks = ", ".join("?" * len(row))
            database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))

        files, shown = (
            database.execute(f"SELECT * FROM {each} ORDER BY 1").fetchall() for each in ("files", "shown")
        )
        for number in range(len(files) + 1, count + 1):
            file, link = files[number % len(files)], folder / f"{count}/{number // 500}/{number}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(os.fsdecode(file["path"]))
            town = chance.randrange(200)
            place = {
                "country": f"Country {town % 5}",
                "region": f"Region {town % 40}",
                "town": f"Town {town}",
            }
            taken = f"{chance.randint(2011, 2020)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
            named = {"path": os.fsencode(link)}
            insert("files", dict(file) | named | {"id": number})
            insert(
                "shown", dict(shown[number % len(files)]) | named | place | {"file": number, "taken": taken}
            )
            tags = [("place", name) for name in place.values()]
            tags += [("keyword", f"word {each}") for each in [number % 5, *chance.sample(range(5, 3000), 4)]]
            for kind, name in tags:
                insert("tags", {"kind": kind, "key": name.lower(), "file": number, "name": name})


def serve(path: Path, stack: ExitStack) -> str:
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    app = build_app({}, ServerSettings(no_api_key=True), limner.Library(path))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    stack.callback(thread.join)
    stack.callback(setattr, server, "should_exit", True)
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def milliseconds(page: Page, url: str, search: str) -> float:
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    page.goto(f"{url}/?kind=video")
    page.get_by_text("No file passes").wait_for(timeout=120_000)
    page.wait_for_timeout(500)  # The lists of filters come after the files.
    return page.evaluate(TIME_A_STEP, search)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs")
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with ExitStack() as stack:
        work, urls = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        (folder := work / "photos").mkdir()
        for photo in sorted(given.photos.rglob("*.jpg"))[:8]:
            shutil.copy(photo, folder)
        limner.Library(work / "eight.db").add(folder)
        for count in (FEW, given.files):
            fill(path := shutil.copy(work / "eight.db", work / f"{count}.db"), folder, count)
            urls[count] = serve(path, stack)
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
        )
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        for name, search in STEPS.items():
            rounds = [
                [milliseconds(page, url, search.format(last=count // 60)) for count, url in urls.items()]
                for _ in range(given.rounds)
            ]
            few, many = map(median, zip(*rounds, strict=True))
            print(f"{name}: {many:.0f} ms at {given.files:,} files, and {few:.0f} ms at {FEW:,}")
            report("ratio", many / few, most=MOST_TIMES_AS_LONG)
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
