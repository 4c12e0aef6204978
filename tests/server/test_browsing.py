"""The library in a browser: finding files, playing them, and the ways out for corrections."""

import re

import pytest
from playwright.sync_api import expect

from builders import COLOUR_CAPTIONS, paint
from limner import Library
from limner.datasets import read_dataset
from pages import DESKTOP, box, control, download, quiet, saved, status, tiles
from waiting import figure, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
SHOWN_COLOUR = """video => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    context.drawImage(video, 0, 0, 1, 1);
    const isShown = video.readyState > 1 && !video.seeking;
    const colour = [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    return isShown && colour.map((each) => Math.round(each / 255));
}"""


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text(f"“{words}”")


def test_search_correct_restart_and_find_the_correction(open_page, start_server, archive):
    page = open_page(library=archive, api_key="sesame")
    page.get_by_label("API key").fill("sesame")
    page.keyboard.press("Enter")
    expect(tiles(page)).to_have_count(4)
    expect(page.get_by_role("searchbox")).to_be_focused()
    search(page, MARKUP)
    tiles(page, "<end> tag_list").press("Enter")
    expect(page.get_by_role("dialog", name=f"{MARKUP}.png")).to_be_visible()
    expect(page.get_by_role("dialog").get_by_role("img")).to_have_js_property("naturalWidth", 40)
    box(page).fill(words := f"Zebedee {MARKUP}")
    page.keyboard.press("Enter")
    expect(tiles(page, words)).to_have_count(1)
    assert page.faults() == []

    start_server.stop()
    start_server(library=archive, api_key="sesame", port=page.client.base_url.port)
    page.reload()
    expect(page.get_by_text("Checked by a person")).to_be_visible()
    page.get_by_role("link", name="More like this").press("Enter")
    expect(tiles(page).first).to_be_focused()
    expect(tiles(page).first).to_contain_text(words)


def test_filters_need_no_query_and_the_address_holds_them_with_the_open_file(open_page, family):
    Library(family).correct(family.with_name("photos") / "2019/tram.jpg", "The tram")
    page = open_page(library=family)
    page.set_viewport_size(DESKTOP)
    filters = page.locator("#filters")
    expect(page.get_by_role("heading", level=2)).to_have_text(
        ["January 2021", "August 2019", "July 2019", "No date"]
    )
    assert page.faults() == []
    filters.get_by_text("Folder", exact=True).click()
    for name, count in [("2021 2", 2), ("Portugal 2", 2), ("2019 2", 2), ("July 1", 1)]:
        quiet(page)  # The lists of filters are replaced after each step.
        filters.get_by_role("link", name=name).first.press("Enter")
        expect(page.locator("#summary")).to_have_text(re.compile(f"^{count} file"))
        expect(filters.locator("[aria-current]:focus")).to_have_count(1)
        if name == "2021 2":
            page.go_back()
    tiles(page).click()
    expect(page.get_by_role("dialog")).to_contain_text("14 July 2019, 10:00")
    page.reload()
    quiet(page)
    for shown in (page, page.tab("?" + page.url.partition("?")[2])):
        expect(box(shown)).to_have_value("The tram")
        expect(shown.locator("#chips a")).to_have_text(["July 2019 \u00d7", "Portugal \u00d7"])
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.go_forward()
    page.get_by_role("dialog").get_by_role("link", name="photos/2019").click()
    expect(tiles(page)).to_have_count(2)
    page.get_by_label("Checked").first.select_option("No")
    expect(tiles(page)).to_have_count(1)
    tiles(page).click()
    keyword = page.locator("dialog[open] .keywords a").first  # A closed one still has the last file's.
    words = keyword.text_content()
    keyword.click()
    expect(page.locator("#chips a")).to_have_text([f"Keyword {words} \u00d7"])
    expect(tiles(page)).to_have_count(Library(family).count(keyword=words))
    page.goto(page.url.partition("?")[0] + "?since=soon&page=9")
    expect(page.locator("#summary")).to_contain_text("'soon' is no date")
    page.goto(page.url.partition("?")[0] + "?file=999")
    expect(status(page)).to_contain_text("it is not in the library")


def test_pages_and_the_arrow_keys(open_page, tmp_path, image_model):
    paint({tmp_path / f"photos/{number:02}.png": "red" for number in range(65)})
    Library(tmp_path / "a.db").add(tmp_path / "photos", model=image_model)
    page = open_page("?page=7", library=tmp_path / "a.db")
    expect(tiles(page)).to_have_count(5)
    page.get_by_role("link", name="Previous").press("Enter")
    expect(tiles(page)).to_have_count(60)
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="03.png")).to_be_visible()
    page.keyboard.press("PageDown")
    expect(page.get_by_role("dialog", name="04.png")).to_be_visible()
    page.keyboard.press("Escape")
    expect(tiles(page).nth(4)).to_be_focused()
    expect(page).to_have_url(re.compile(r"/$"))


def test_a_videos_hit_opens_with_its_shot_in_the_box_and_in_view(open_page, archive):
    Library(archive).correct(archive.with_name("photos") / "film.webm", "the open sea", at=4)
    page = open_page("?view=corrections", library=archive)
    expect(tiles(page)).to_contain_text("Video at 0:03")
    tiles(page).press("Enter")
    caption = page.get_by_label("Caption of the shot 0:03\u20130:06")
    expect(caption).to_be_focused()
    expect(caption).to_have_value("the open sea")
    for each in (caption, page.locator("video"), page.locator(".shots [aria-current=true]")):
        expect(each).to_be_in_viewport(ratio=1)
    assert wait_until(lambda: page.locator("video").evaluate(SHOWN_COLOUR)) == [0, 0, 1]
    assert page.faults() == []
    page.get_by_role("button", name="0:00\u20130:03").click()
    page.get_by_label("Caption of the shot 0:00").fill("snow")
    page.keyboard.press("Enter")
    expect(status(page)).to_contain_text("Saved")
    assert download(page, "Download VTT").split("\n")[3::3] == ["snow", "the open sea"]
    page.get_by_role("button", name="Whole video").click()
    expect(page.get_by_label("Caption of the whole video")).to_be_focused()
    assert saved(archive) == {"film.webm@0": "snow", "film.webm@3": "the open sea"}


def test_an_avi_plays_from_what_was_said_and_can_be_sought_in(open_page, family):
    page = open_page(library=family)
    search(page, "birthday Zebedee")
    expect(tiles(page).first).to_contain_text("Happy birthday, Zebedee")
    tiles(page).first.click()
    video = page.locator("video")
    assert wait_until(lambda: video.evaluate(SHOWN_COLOUR)) == [1, 1, 0]
    assert video.evaluate("video => [video.currentTime, video.duration]") == pytest.approx([23.5, 30], abs=1)
    expect(page.get_by_role("list", name="What is said")).to_contain_text("Happy birthday")
    page.get_by_role("button", name="0:10\u20130:20").click()
    assert wait_until(lambda: video.evaluate(SHOWN_COLOUR)) == [0, 0, 0]
    # A video that stands still keeps the server at no work.
    wait_until(lambda: figure(page.client, "limner_queued_requests") == 0)
    video.evaluate("video => ((video.playbackRate = 8), video.play())")
    wait_until(lambda: video.evaluate("video => video.ended"))
    assert video.evaluate("video => video.currentTime") == pytest.approx(30, abs=0.2)


def test_duplicates_are_shown_together(open_page, family):
    page = open_page("?since=2021", library=family)
    page.get_by_role("link", name="Duplicates").click()
    expect(page.locator("#summary")).to_have_text("1 group of duplicates")
    expect(tiles(page)).to_contain_text(["fjord copy.jpg", "fjord.jpg"])


def test_an_unattached_correction_is_shown_attached_or_discarded_and_each_is_undone(
    open_page, archive, image_model
):
    library, photos = Library(archive), archive.with_name("photos")
    library.correct(photos / "a.png", "Grandma's kitchen")
    (photos / "a.png").unlink()
    library.add(photos, model=image_model)
    page = open_page(library=archive)
    expect(page.get_by_text("1 correction has lost its picture")).to_be_visible()
    page.get_by_role("link", name="See the list").click()
    row = page.get_by_role("list", name="Unattached").get_by_role("listitem")
    expect(row).to_contain_text(f"Written for {photos}/a.png")
    assert page.faults() == []
    page.get_by_role("button", name="Discard").click()
    expect(row).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    held = []
    page.route("**/v1/search?*", lambda route: held.append(route))
    page.get_by_role("link", name="Find").click()
    wait_until(lambda: page.wait_for_timeout(10) or held)
    assert tiles(page).count() == 0  # A tile of the earlier list would open its file without the correction.
    held[0].continue_()
    tiles(page, COLOUR_CAPTIONS["lime"]).click()
    control(page, "Attach it here").click()
    expect(tiles(page, "Grandma")).to_have_count(1)
    assert (saved(archive), library.unattached()) == ({"b.png": "Grandma's kitchen"}, [])
    page.get_by_role("button", name="Undo").click()
    expect(row).to_have_count(1)
    assert saved(archive) == {}


def test_corrections_leave_as_data_and_as_xmp_with_an_account_of_each_file(open_page, archive):
    library, photos = Library(archive), archive.with_name("photos")
    for name in ("a.png", "b.png"):
        library.correct(photos / name, f"Mine, of {name}")
    library.correct(photos / "film.webm", "the open sea", at=4)
    (photos / "b.xmp").write_text(
        """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:description><rdf:Alt>
        <rdf:li xml:lang="x-default">By my aunt</rdf:li></rdf:Alt></dc:description>
        </rdf:Description></rdf:RDF></x:xmpmeta>"""
    )
    page = open_page("?view=corrections", library=archive)
    expect(tiles(page)).to_have_count(3)
    (table := archive.with_name("corrections.csv")).write_text(download(page, "Download as CSV"))
    assert [item.captions for item in read_dataset(table).items] == [
        ("Mine, of a.png",),
        ("Mine, of b.png",),
        ("the open sea",),
    ]
    for summary in ("1 written", "1 already up to date"):
        control(page, "Write XMP").press("Enter")
        expect(status(page)).to_have_text(f"XMP: {summary}, 2 not written.")
    reasons = page.get_by_role("group", name="What became").get_by_role("listitem")
    expect(reasons).to_have_text([re.compile(r"b\.png.*description"), re.compile(r"film\.webm.*shot")])
    assert sorted(path.name for path in photos.glob("*.xmp")) == ["a.xmp", "b.xmp"]
