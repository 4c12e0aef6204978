import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import limner
from builders import EXAMPLES, write_video
from limner.captioner import load_several
from limner.datasets import read_dataset
from limner.environment import Engine

MARKUP = "<img src=x onerror=alert(1)>.png"
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser itself can reach past loopback.
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
        )


@pytest.fixture
def open_page(browser, start_server):
    trouble = []
    with browser.new_context() as context:

        def open_(**settings):
            page, url = context.new_page(), str(start_server(**settings).base_url)
            page.on("pageerror", trouble.append)
            page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
            page.on(
                "request",
                lambda each: each.url.startswith((url, "blob:", "data:")) or trouble.append(each.url),
            )
            page.goto(url)
            return page

        yield open_
    assert trouble == []


def as_upload(name, content):
    return {"name": name, "mimeType": "image/png", "buffer": content}


@pytest.mark.parametrize("kind", ["JSONL", "CSV"])
def test_upload_correct_and_download_for_training(open_page, images, tmp_path, kind):
    page, folder = open_page(), images[0] / "train"
    files = {MARKUP: "yellow.png", "=1+1.png": "black.png", "plain.png": "red.png"}
    uploads = [
        as_upload(name, shutil.copy(folder / source, tmp_path / name).read_bytes())
        for name, source in files.items()
    ]
    page.get_by_label("Choose images").set_input_files([*uploads, as_upload("bad.png", b"junk")])
    expect(page.get_by_role("status")).to_have_text("3 captioned, 1 failed")
    expect(page.get_by_text("No caption: not an image or a video.")).to_be_visible()
    expect(page.get_by_role("heading", level=2)).to_have_text([*files, "bad.png"])
    expect(page.get_by_label(f"Caption of {MARKUP}")).to_have_value("ohwx, 1banana, <end> tag_list")
    expect(page.get_by_text("Confidence")).to_have_count(3)

    page.get_by_label("Caption of plain.png").fill('Grüße, a "red"\nsquare')
    with page.expect_download() as download:
        page.get_by_role("button", name=f"Download {kind}").click()
    download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    assert {item.path.name: item.captions for item in read_dataset(saved).items} == {
        MARKUP: ("ohwx, 1banana, <end> tag_list",),
        "=1+1.png": ("=night 'sky'",),
        "plain.png": ('Grüße, a "red"\nsquare',),
    }
    assert ('"=' in saved.read_text(encoding="utf-8")) == (kind == "JSONL")


def test_support_is_shown_and_saved_until_a_person_edits_the_caption(open_page, tmp_path):
    page, photo = open_page(captioners=load_several(["mfeam"], Engine())), EXAMPLES / "photo.jpg"
    support = limner.load().caption(photo, limner.CaptionOptions(count=3)).support
    page.get_by_label("Choose images").set_input_files([photo, shutil.copy(photo, tmp_path / "mine.jpg")])
    expect(page.get_by_text(f"{support:.0%} likely to be true")).to_have_count(2)
    page.get_by_label("Caption of mine.jpg").fill("Chelsea.")
    expect(page.get_by_text("likely to be true")).to_have_count(1)

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert {row["path"]: (row["support"] and float(row["support"]), row["form"]) for row in rows} == {
        "photo.jpg": (pytest.approx(support), "photo"),
        "mine.jpg": ("", "photo"),
    }


def test_by_keyboard_with_a_key_on_a_phone(open_page, red):
    page = open_page(api_key="sesame")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type("sesame\n")
    expect(page.get_by_label("Choose images")).to_be_focused()
    page.get_by_label("Choose images").set_input_files(as_upload("long" * 40 + ".png", red.read_bytes()))
    caption = page.get_by_role("textbox")
    expect(caption).to_have_value("a red square")
    expect(page.get_by_role("img")).to_have_attribute("alt", "a red square")
    caption.focus()
    page.keyboard.press("Tab")
    alternative = page.evaluate("document.activeElement.value")
    page.keyboard.press("Enter")
    expect(caption).to_have_value(alternative)
    assert alternative != "a red square"

    page.get_by_role("button", name="Explain").press("Enter")
    page.get_by_role("group", name="Words").get_by_role("button", name="square").press("Enter")
    expect(page.get_by_text("“square” rests")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("button", name="Remove").press("Enter")
    expect(page.get_by_label("Choose images")).to_be_focused()


@pytest.mark.parametrize(
    ("event", "key"), [("DragEvent('drop'", "dataTransfer"), ("ClipboardEvent('paste'", "clipboardData")]
)
def test_dropping_and_pasting(open_page, red, event, key):
    page = open_page()
    page.evaluate(
        f"""bytes => {{
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], 'a.png'));
            dispatchEvent(new {event}, {{{key}: data}}));
        }}""",
        list(red.read_bytes()),
    )
    expect(page.get_by_role("textbox")).to_have_value("a red square")


def test_a_video_plays_with_a_timeline_and_subtitles(open_page, tmp_path):
    frames = [np.array(Image.new("RGB", (32, 32), colour)) for colour in ["red"] * 75 + ["white"] * 75]
    page = open_page()
    page.get_by_label("Choose images").set_input_files(
        write_video(tmp_path / "a.webm", frames, codec="libvpx")
    )
    segments = page.get_by_role("list", name="Segments").get_by_role("button")
    expect(segments).to_have_count(2)
    segments.last.click()
    expect(segments.last).to_have_attribute("aria-current", "true")
    video = page.locator("video")
    assert video.evaluate("video => video.currentTime") == pytest.approx(3, abs=0.05)
    assert video.evaluate(
        "video => [...video.textTracks[0].cues].map(cue => cue.getCueAsHTML().textContent)"
    ) == [text.partition(" ")[2] for text in segments.all_text_contents()]
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_role("img", name="Frame 4")).to_be_visible()
