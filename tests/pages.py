"""For tests that drive the web page."""

import json

from playwright.sync_api import expect

from limner import Library

DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 360, "height": 640}
# It counts the page's requests, so that a test can know that nothing more is on its way.
COUNT_REQUESTS = """
    window.pending = 0;
    const original = fetch;
    window.fetch = (url, request) => {
        window.pending += 1;
        return original(url, request).finally(() => setTimeout(() => (window.pending -= 1), 30));
    };
"""
UNTIL_QUIET = """async () => {
    const pause = () => new Promise((resolve) => setTimeout(resolve, 20));
    do await pause(); while (window.pending || !document.body.dataset.view);
}"""


def quiet(page):
    page.evaluate(UNTIL_QUIET)


def settled(page):
    """Wait as a person does who looks before pressing."""
    quiet(page)
    expect(page.locator(".changes[aria-disabled]")).to_have_count(0)


def drop(page, path):
    """Hover until the page answers, as a hand does. A browser ignores a drop that no dragover has allowed."""
    quiet(page)
    session = page.context.new_cdp_session(page)
    event = {"x": 100, "y": 200, "data": {"items": [], "files": [str(path)], "dragOperationsMask": 1}}
    for _ in range(100):
        for kind in ("dragEnter", "dragOver"):
            session.send("Input.dispatchDragEvent", event | {"type": kind})
        page.wait_for_timeout(100)
        if page.locator("body.dragging").count():
            break
    expect(page.locator("body.dragging")).to_have_count(1)
    session.send("Input.dispatchDragEvent", event | {"type": "drop"})


def status(page):
    return page.locator("#status")


def tiles(page, text=""):
    return page.locator("main > section:not([hidden]) .tile").filter(has_text=text)


def box(page):
    return page.locator(".editor textarea:visible")


def control(page, name):
    return page.get_by_role("button", name=name, exact=True)


def saved(library):
    """A person's captions, by the file's name and for a shot its start."""
    hits = Library(library).corrections()
    return {
        hit.path.rpartition("/")[2] + ("" if hit.start is None else f"@{hit.start:g}"): hit.caption
        for hit in hits
    }


def download(page, name):
    with page.expect_download() as found:
        page.get_by_role("button", name=name).press("Enter")
    return found.value.path().read_text(encoding="utf-8-sig")


def records(page):
    return [json.loads(line) for line in download(page, "Download JSONL").splitlines()]
