"""The routes of a library, and its views in a browser."""

import json
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from builders import COLOUR_CAPTIONS, paint
from limner import Library
from limner.datasets import read_dataset

MARKUP = "<img src=x onerror=alert(1)>"


def files_by_name(client):
    return {each["path"].rpartition("/")[2]: each for each in client.get("/v1/library/files").json()["files"]}


def test_search_and_pictures_go_by_id(start_server, archive):
    client = start_server(library=archive)
    files = files_by_name(client)
    [hit] = client.get("/v1/search", params={"like": files["film.webm"]["id"], "at": 4, "n": 1}).json()
    assert (hit["kind"], hit["start"], hit["end"], hit["caption"]) == ("video", 3, 6, COLOUR_CAPTIONS["blue"])
    assert len(client.get("/v1/search", params={"q": MARKUP, "kind": "image"}).json()) == 3
    assert client.get(f"/v1/library/files/{hit['id']}/picture").headers["Content-Type"] == "image/jpeg"
    part = client.get(f"/v1/library/files/{hit['id']}/video", headers={"Range": "bytes=0-3"})
    assert (part.status_code, part.content) == (206, b"\x1aE\xdf\xa3")
    assert [
        client.get("/v1/search", params=each).status_code for each in ({}, {"q": "x", "since": "May"})
    ] == [400] * 2
    assert start_server().get("/v1/search?q=x").status_code == 404


def test_no_request_reaches_a_file_outside_the_library(start_server, archive, tmp_path):
    client = start_server(library=archive)
    files = files_by_name(client)
    paint({tmp_path / "private.png": "blue"})
    for name in ("a.png", "film.webm"):
        (tmp_path / "photos" / name).unlink()
        (tmp_path / "photos" / name).symlink_to(tmp_path / "private.png")
    names = [
        files["a.png"]["id"],
        files["film.webm"]["id"],
        999,
        -1,
        10**30,
        "private.png",
        "..%2Fprivate.png",
    ]
    routes = [f"/v1/library/files/{name}/{route}" for name in names for route in ("picture", "video")]
    routes += [f"/v1/search?like={tmp_path}/private.png", f"/v1/library/files/{files['b.png']['id']}/video"]
    assert {client.get(route).status_code for route in routes} == {400, 404}


def test_a_token_opens_one_files_picture_and_nothing_else(start_server, archive):
    client = start_server(library=archive, api_key="sesame")
    one, other, *_ = client.get("/v1/library/files", headers={"Authorization": "Bearer sesame"}).json()[
        "files"
    ]
    routes = {f"{one['id']}/picture": 200, f"{other['id']}/picture": 401, f"{one['id']}": 401}
    assert {
        each: client.get(f"/v1/library/files/{each}?token={one['token']}").status_code for each in routes
    } == routes
    assert client.get("/v1/search?q=x").status_code == 401
    foreign = {"Authorization": "Bearer sesame", "Origin": "http://other.example"}
    assert (
        client.put(
            f"/v1/library/files/{one['id']}/caption", json={"caption": "x"}, headers=foreign
        ).status_code
        == 403
    )


def tiles(page):
    return page.get_by_role("list", name="Files").get_by_role("button")


def test_search_correct_restart_and_find_the_correction(open_page, start_server, archive):
    page = open_page(library=archive, api_key="sesame")
    page.get_by_label("API key").fill("sesame")
    page.keyboard.press("Enter")
    expect(tiles(page)).to_have_count(4)
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type(f"{MARKUP}\n")
    expect(page.locator("#status")).to_contain_text(f"“{MARKUP}”")
    assert page.faults() == []
    tiles(page).filter(has_text="<end> tag_list").press("Enter")
    expect(page.get_by_role("dialog", name=f"{MARKUP}.png")).to_be_visible()
    expect(page.get_by_role("dialog").get_by_role("img")).to_have_js_property("naturalWidth", 40)
    page.keyboard.press("Control+a")
    page.keyboard.type(words := f"Zebedee {MARKUP}")
    expect(tiles(page).filter(has_text=words)).to_have_count(1)
    assert page.faults() == []

    start_server.stop()
    start_server(library=archive, api_key="sesame", port=int(page.url.split(":")[2].partition("/")[0]))
    page.reload()
    page.get_by_role("searchbox").fill("zebedee")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text("“zebedee”")
    tiles(page).filter(has_text=words).press("Enter")
    expect(page.get_by_text("Checked by a person")).to_be_visible()
    page.get_by_role("button", name="More like this").press("Enter")
    expect(tiles(page).first).to_be_focused()
    expect(tiles(page).first).to_have_text(words)


def test_a_video_opens_at_its_moment_and_its_shots_are_corrected(open_page, archive):
    Library(archive).correct(archive.with_name("photos") / "film.webm", "the open sea", at=4)
    with (
        closing(sqlite3.connect(archive)) as database,
        database,
    ):  # The tiny text tower is to favour no moment.
        database.execute("UPDATE embeddings SET vector = zeroblob(36)")
    page = open_page(library=archive)
    page.get_by_role("searchbox").fill("sea")
    page.keyboard.press("Enter")
    expect(tiles(page).first).to_contain_text("Video at 0:03")
    tiles(page).first.press("Enter")
    expect(page.locator("video")).to_have_js_property("duration", 6)
    assert page.locator("video").evaluate("video => video.currentTime") == pytest.approx(3, abs=0.05)
    page.get_by_label("Segment at 0:00").fill("snow")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download VTT").press("Enter")
    assert download.value.path().read_text().split("\n")[3::3] == ["snow", "the open sea"]
    assert [each.caption for each in Library(archive).corrections()] == ["snow", "the open sea"]


def test_the_review_takes_the_doubtful_first_and_its_corrections_leave_as_data_and_xmp(open_page, archive):
    with closing(sqlite3.connect(archive)) as database, database:
        for colour, support in {"lime": 0.1, "red": 0.2, "yellow": 0.3}.items():
            database.execute(
                "UPDATE moments SET support = ? WHERE caption = ?", [support, COLOUR_CAPTIONS[colour]]
            )
        database.execute(
            "UPDATE moments SET support = 0.9, keywords = ? WHERE support IS NULL", [json.dumps([MARKUP])]
        )
    page = open_page(library=archive)
    page.get_by_role("link", name="Review").press("Enter")
    caption = page.get_by_label("Caption to review")
    for colour, keys in [("lime", "Enter"), ("red", "PageDown"), ("yellow", "PageUp"), ("red", None)]:
        expect(caption).to_have_value(COLOUR_CAPTIONS[colour])
        expect(caption).to_be_editable()
        page.keyboard.press(keys or "End")
    page.keyboard.type(", mine\n")
    expect(caption).to_have_value(COLOUR_CAPTIONS["yellow"])
    expect(page.get_by_text("Doubtful (30% likely to be true)")).to_be_visible()
    page.keyboard.press("PageDown")
    expect(page.get_by_role("list", name="Keywords")).to_have_text(MARKUP)

    page.get_by_text("Corrections").press("Enter")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as CSV").press("Enter")
    download.value.save_as(table := archive.with_name("corrections.csv"))
    assert {item.path.name: item.captions for item in read_dataset(table).items} == {
        "a.png": ("a red square, mine",),
        "b.png": (COLOUR_CAPTIONS["lime"],),
    }
    page.get_by_role("button", name="Write as XMP").press("Enter")
    expect(page.locator("#status")).to_contain_text("XMP: 2 written")
    assert sorted(path.name for path in archive.parent.rglob("*.xmp")) == ["a.xmp", "b.xmp"]
