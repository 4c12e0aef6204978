"""The page's view of dropped files."""

import csv
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

import limner
from builders import EXAMPLES, draw_text, paint, write_colour_webm, write_shots
from limner.captioner import load_several
from limner.datasets import read_dataset
from limner.environment import Engine
from pages import control, download, drop, records, status

MARKUP = "<img src=x onerror=alert(1)>.png"
STORED = """() => new Promise((resolve) => (indexedDB.open("limner").onsuccess = ({ target }) => {
    const transaction = target.result.transaction(["cards", "files"]);
    const counts = ["cards", "files"].map((name) => transaction.objectStore(name).count());
    transaction.oncomplete = () => resolve(counts.map((each) => each.result));
}))"""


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
    expect(page.get_by_role("list", name="Keywords").first).to_contain_text("cat")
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
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_label("That key was refused")).to_be_focused()
    page.keyboard.type("sesame\n")
    expect(page.get_by_text("Choose images")).to_be_visible()
    page.keyboard.press("Tab")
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
    page.get_by_role("button", name="Undo").press("Enter")

    page.get_by_role("button", name="Explain").press("Enter")
    page.get_by_role("group", name="Words").get_by_role("button", name="square").press("Enter")
    expect(page.get_by_text("“square” rests")).to_be_visible()
    caption.fill("my own flag")
    expect(page.get_by_text("“square” rests")).to_be_hidden()
    page.get_by_role("button", name="Explain").press("Enter")
    expect(page.get_by_role("group", name="Words").get_by_role("button")).to_have_text(["my", "own", "flag"])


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


def add(page, *files, count=None):
    page.get_by_label("Choose images").set_input_files(files)
    expect(page.locator("#status")).to_have_text(f"{count or len(files)} captioned")


def test_a_videos_segments_are_corrected_and_downloaded(open_page, tmp_path):
    page = open_page()
    add(page, write_colour_webm(tmp_path / "a.webm", "red", "white"))
    page.get_by_label("Segment at 0:00").fill("first")
    page.get_by_label("Segment at 0:03").fill("<i>snow</i> &\n\nice")
    page.reload()
    jump = page.get_by_role("button", name="0:03\u20130:06")
    jump.press("Enter")
    expect(jump).to_have_attribute("aria-current", "true")
    shown = """[...document.querySelector('video').textTracks[0].activeCues]
        .map(cue => cue.getCueAsHTML().textContent)"""
    for _ in range(100):
        if page.evaluate(shown) == ["<i>snow</i> &\n\nice"]:
            break
        page.wait_for_timeout(50)
    assert page.evaluate(shown) == ["<i>snow</i> &\n\nice"]

    assert download(page, "Download VTT").endswith(
        "00:00:03.000 --> 00:00:06.000\n&lt;i&gt;snow&lt;/i&gt; &amp; ice\n\n"
    )
    assert download(page, "Download SRT").startswith("1\n00:00:00,000 --> 00:00:03,000\nfirst\n\n2\n")
    for kind in ("CSV", "JSONL"):
        (table := tmp_path / f"captions.{kind.lower()}").write_text(download(page, f"Download {kind}"))
        assert {item.span: item.captions for item in read_dataset(table).items}[0, 3] == ("first",)
    video = page.locator("video")
    video.click(position={"x": 30, "y": 30})
    expect(video).to_have_js_property("paused", False)
    page.get_by_role("button", name="Explain").press("Enter")
    expect(page.get_by_role("img", name="Frame at 0:05.3")).to_be_visible()
    expect(page.get_by_text("compares the frames with each other in 2 passes")).to_be_visible()


def test_a_pick_counts_as_an_edit_can_be_undone_and_survives_a_reload(open_page, red):
    page = open_page()
    add(page, red)
    page.get_by_role("textbox").fill("my words")
    alternative = page.get_by_role("group", name="Alternatives").get_by_role("button").last
    picked = alternative.get_attribute("value")
    alternative.dblclick()
    page.reload()
    expect(page.get_by_role("img")).to_have_attribute("alt", picked)
    assert [(each["caption"], each["edited"]) for each in records(page)] == [(picked, True)]
    page.get_by_role("button", name="Undo").press("Enter")
    expect(page.get_by_role("textbox")).to_have_value("my words")


def test_two_files_of_one_name_get_distinct_paths(open_page, images):
    page = open_page()
    for count, colour in enumerate(["red", "blue"], 1):
        add(page, as_upload("IMG_0001.png", (images[0] / f"train/{colour}.png").read_bytes()), count=count)
    assert [each["path"] for each in records(page)] == ["IMG_0001.png", "IMG_0001 (2).png"]
    with page.expect_download() as found:
        page.get_by_role("button", name="Save it under this name").press("Enter")
    assert found.value.suggested_filename == "IMG_0001 (2).png"


def test_a_double_click_removes_one_card_and_it_can_be_brought_back(open_page, images):
    page = open_page()
    add(page, *list(images[1])[:3])
    page.get_by_label("Caption of red.png").fill("mine")
    page.get_by_role("button", name="Remove: red.png").dblclick()
    expect(page.locator("#status")).to_have_text("2 captioned")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("3 captioned")
    expect(page.get_by_label("Caption of red.png")).to_have_value("mine")
    page.get_by_role("button", name="Remove: lime.png").press("Enter")
    for name in ("Remove all", "Bring back the last 2"):
        page.get_by_role("button", name=name).press("Enter")
    page.reload()
    expect(page.get_by_role("heading", level=2)).to_have_text(["red.png", "blue.png"])
    control(page, "Delete now").click()
    expect(page.get_by_text("kept in this browser")).to_be_hidden()
    assert page.evaluate(STORED) == [2, 2]


def test_the_downloads_are_a_few_keys_from_any_card(open_page, red):
    page = open_page()
    add(page, *[as_upload(f"{number}.png", red.read_bytes()) for number in range(24)])
    page.get_by_role("button", name="Remove: 11.png").focus()
    expect(page.locator("#status")).to_be_in_viewport()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Download JSONL")).to_be_focused()
    page.get_by_role("button", name="Back to the card").press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Caption of 12.png")).to_be_focused()


def test_the_cards_go_on_by_themselves_after_the_server_restarts(open_page, start_server, red):
    page = open_page()
    add(page, red)
    start_server.stop()
    page.get_by_label("Choose images").set_input_files(
        [as_upload(f"{number}.png", red.read_bytes()) for number in range(9)]
    )
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    start_server(port=int(page.url.split(":")[2].partition("/")[0]))
    expect(page.locator("#status")).to_have_text("10 captioned")
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_folder_is_read_and_what_the_browser_cannot_show_gets_a_preview(open_page, tmp_path, is_dropped):
    paint({tmp_path / "trip/.hidden/a.png": "red", tmp_path / "trip/day 1/a.png": "red"})
    Image.new("RGB", (40, 30), "blue").save(tmp_path / "trip/b.tiff")
    write_shots(tmp_path / "trip/c.mov", ("red", 0.2))
    (tmp_path / "trip/notes.txt").write_text("mine")
    page = open_page()
    if is_dropped:
        drop(page, tmp_path / "trip")
    else:
        page.get_by_label("Choose a folder").set_input_files(tmp_path / "trip")
    expect(page.locator("#status")).to_have_text("3 captioned")
    assert sorted(each["path"] for each in records(page)) == ["trip/b.tiff", "trip/c.mov", "trip/day 1/a.png"]
    for card in page.locator("#results > li").all():
        card.scroll_into_view_if_needed()
        expect(card.locator("img")).not_to_have_js_property("naturalWidth", 0)


def test_text_is_read_on_request(open_page, tmp_path):
    page = open_page()
    page.get_by_label("Read the text").press("Space")
    add(page, draw_text(tmp_path / "sign.png", (600, 200), ("Open today", 90, 50)))
    assert records(page)[0]["text"] == "Open today"
    page.get_by_text("Text in the picture", exact=True).click()
    expect(page.get_by_text("Open today", exact=True)).to_be_visible()


def test_undo_loses_no_typing(open_page, red):
    page = open_page()
    add(page, red)
    caption, offers = page.get_by_role("textbox"), page.get_by_role("group", name="Alternatives")
    picked = offers.get_by_role("button").last.get_attribute("value")
    offers.get_by_role("button").last.click()
    page.keyboard.press("End")
    page.keyboard.type(" of mine")
    for before in (picked, "a red square"):
        control(page, "Undo: red.png").press("Enter")
        expect(caption).to_have_value(before)
    page.reload()
    offers.get_by_role("button", name="of mine your words").click()
    expect(caption).to_have_value(f"{picked} of mine")
    caption.blur()
    caption.fill("x")
    control(page, "Undo: red.png").press("Enter")
    expect(caption).to_have_value(f"{picked} of mine")


def test_two_tabs_share_their_cards_and_lose_nothing(open_page, images, red):
    first = open_page()
    add(first, red)
    second = first.tab()
    add(second, images[0] / "train/blue.png", count=2)
    first.get_by_label("Caption of red.png").fill("from the first")
    expect(second.get_by_label("Caption of red.png")).to_have_value("from the first")
    second.get_by_label("Caption of blue.png").fill("from the second")
    for name in ("Remove: red.png", "Bring back: red.png"):
        control(second, name).press("Enter")
    expected = [("red.png", "from the first"), ("blue.png", "from the second")]
    assert [(each["path"], each["caption"]) for each in records(second)] == expected

    control(first, "Remove: blue.png").press("Enter")
    second.reload()
    expect(status(second)).to_have_text("1 captioned")
    control(first, "Bring back: blue.png").press("Enter")
    first.reload()
    expect(first.get_by_role("img", name="from the second")).to_have_js_property("naturalWidth", 40)
    assert [(each["path"], each["caption"]) for each in records(first)] == expected


def test_a_file_that_is_added_again_is_the_same_file(open_page, tmp_path):
    paint(
        {
            tmp_path / "trip/day/a.png": "red",
            tmp_path / "trip/day/A.png": "blue",
            tmp_path / "b/a.png": "lime",
        }
    )
    page, photo = open_page(), tmp_path / "trip/day/a.png"

    def listed():
        return sorted((each["path"], each["caption"]) for each in records(page))

    add(page, photo)
    page.get_by_role("textbox").fill("mine")
    control(page, "Remove: a.png").click()
    add(page, photo)
    assert listed() == [("a.png", "mine")]
    control(page, "Remove: a.png").click()
    add(page, tmp_path / "b/a.png")
    assert listed() == [("a.png", "Grüne Wiese, sonnig!")]
    control(page, "Remove all").click()

    for folder, remark in [("trip/day", ""), ("trip/day", "; 2 files were here already"), ("trip", None)]:
        page.get_by_label("Choose a folder").set_input_files(tmp_path / folder)
        if remark is not None:
            expect(status(page)).to_have_text(f"2 captioned{remark}")
    expect(page.get_by_role("heading", name="trip/day/")).to_have_count(2)
    assert listed() == [("trip/day/A.png", "青い空と海"), ("trip/day/a.png", "mine")]


def test_a_file_that_is_added_again_with_other_options_keeps_a_persons_words(open_page, red, video_model):
    page = open_page()
    add(page, red)
    page.get_by_role("textbox").fill("mine")
    page.get_by_label("Model").select_option(str(video_model))
    page.get_by_label("Choose images").set_input_files(red)
    expect(status(page)).to_have_text("1 captioned; 1 file was here already")
    assert [(each["caption"], each["model"]) for each in records(page)] == [("mine", str(video_model))]


def test_pasting_text_with_a_picture_of_it_pastes_the_text(open_page, red):
    page = open_page()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    add(page, red)
    page.get_by_role("textbox").fill("")
    page.evaluate(
        """bytes => navigator.clipboard.write([new ClipboardItem({
            "text/plain": new Blob(["from a document"], {type: "text/plain"}),
            "image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"}),
        })])""",
        list(red.read_bytes()),
    )
    page.keyboard.press("Control+v")
    expect(page.get_by_role("textbox")).to_have_value("from a document")
    page.get_by_role("heading", level=1).click()
    page.keyboard.press("Control+v")
    expect(page.get_by_role("heading", level=2)).to_have_text(["red.png", "image.png"])


def test_cards_that_the_last_release_stored_are_still_there(open_page):
    page = open_page()
    answer = {"kind": "video", "caption": "a", "confidence": 0.5, "model": "uat"}
    parts = [answer | {"start": start, "end": start + 1} for start in (0, 1)]
    card = {"id": [1, 0], "path": "a.mp4", "parameters": {}, "answer": answer | {"segments": parts}}
    card |= {"caption": "mine", "earlier": ["before"], "segments": [parts[0], parts[1] | {"caption": "b"}]}
    page.evaluate("card => localStorage.setItem('unsaved', JSON.stringify([card]))", card)
    page.reload()
    expect(status(page)).to_have_text("1 captioned")
    control(page, "Undo: a.mp4").click()
    assert [each["caption"] for each in records(page)] == ["before", "a", "b"]
