import shutil
import socket
import threading
from contextlib import ExitStack
from functools import partial

import httpx
import numpy as np
import pytest
import uvicorn
from axe_playwright_python.sync_playwright import Axe
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright

from builders import paint, speckled, write_colour_webm, write_video
from limner import Library
from limner.captioner import load_several
from limner.environment import Engine
from limner.loading.models import Model
from limner.server.app import build_app
from limner.server.settings import ServerSettings
from pages import COUNT_REQUESTS, PHONE

expect.set_options(timeout=90_000)  # A busy machine may still be loading a model.


@pytest.fixture(scope="session")
def captioners(image_model, video_model):
    return load_several([image_model, video_model], Engine())


@pytest.fixture
def start_server(captioners):
    """Starts uvicorn on loopback, in a thread so that a test can hold the model up. Gives a client."""
    with ExitStack() as running:
        stops = []

        def start(captioners=captioners, library=None, port=0, **settings):
            listener = socket.create_server(("127.0.0.1", port))
            app = build_app(captioners, ServerSettings(**settings), library and Library(library))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread.start()

            def stop():
                server.should_exit = True
                thread.join(60)
                listener.close()

            stops.append(stop)
            running.callback(stop)
            client = running.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
            # A key that the server made is sent along. A test sends one of its own by itself.
            client.key = None if "api_key" in settings else app.state.api_key
            if client.key:
                client.headers["Authorization"] = f"Bearer {client.key}"
            return client

        start.stop = lambda: stops[-1]()
        yield start


@pytest.fixture
def client(start_server):
    return start_server()


@pytest.fixture
def hold(monkeypatch):
    """hold(kind) keeps that kind's model from answering until the event that it returns is set.

    The event's `calls` counts how often the model was asked.
    """
    embed, gates, counting = Model.embed, {}, threading.Lock()

    def gated(model, *arguments):
        if gate := gates.get(model.kind):
            with counting:
                gate.calls += 1
            assert gate.wait(120)
        return embed(model, *arguments)

    def close(kind):
        gates[kind] = threading.Event()
        gates[kind].calls = 0
        return gates[kind]

    monkeypatch.setattr(Model, "embed", gated)
    return close


@pytest.fixture
def red(images):
    return images[0] / "train/red.png"


@pytest.fixture
def clip(clips):
    return clips[0] / "train/red.mp4"


@pytest.fixture
def archive(tmp_path, image_model):
    """A library's file. Beside it, photos/ holds three pictures and a film that is white and then blue."""
    names = {"a.png": "red", "b.png": "lime", "<img src=x onerror=alert(1)>.png": "yellow"}
    paint({tmp_path / "photos" / name: colour for name, colour in names.items()})
    write_colour_webm(tmp_path / "photos/film.webm", "white", "blue")
    Library(tmp_path / "library.db").add(tmp_path / "photos", model=image_model)
    return tmp_path / "library.db"


@pytest.fixture
def family(tmp_path, image_model):
    """A library of dated photos from two countries, a copy of one, and an AVI with subtitles."""
    lisbon, oslo = ((38, 43, 20), "W", (9, 8, 21)), ((59, 54, 46), "E", (10, 44, 46))
    for name, colour, taken, place in [
        ("2019/tram.jpg", "red", "2019:07:14 10:00:00", lisbon),
        ("2019/park.jpg", "lime", "2019:08:02 10:00:00", lisbon),
        ("2021/fjord.jpg", "blue", "2021:01:05 10:00:00", oslo),
    ]:
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        exif.get_ifd(ExifTags.IFD.GPSInfo).update(enumerate(("N", *place), 1))
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        speckled(colour).save(path, exif=exif, quality=98)
    shutil.copy(tmp_path / "photos/2021/fjord.jpg", tmp_path / "photos/2021/fjord copy.jpg")
    shots = [np.array(Image.new("RGB", (64, 48), each)) for each in ("white", "black", "yellow")]
    write_video(tmp_path / "photos/film.avi", [shot for shot in shots for _ in range(250)], codec="mpeg4")
    (tmp_path / "photos/film.srt").write_text("1\n00:00:23,000 --> 00:00:25,000\nHappy birthday, Zebedee\n")
    Library(tmp_path / "library.db").add(tmp_path / "photos", model=image_model)
    return tmp_path / "library.db"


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
    """A page is as wide as a phone. A test fails if it scrolls sideways, or axe finds a serious fault.

    `page.tab(query)` opens another tab on the same server, without giving it the key.
    """
    trouble = []
    with browser.new_context(viewport=PHONE) as context:
        context.add_init_script(COUNT_REQUESTS)

        def new_tab(url, rest):
            page = context.new_page()
            page.on("pageerror", trouble.append)
            page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else refuse(dialog))
            page.on(
                "request",
                lambda each: each.url.startswith((url, "blob:", "data:")) or trouble.append(each.url),
            )
            page.goto(f"{url}/{rest}")
            # A key press or a drop does not wait for the page to start, as a click does.
            asks_for_key = page.get_by_label("API key").locator("visible=true")
            page.locator("body[data-view]").or_(asks_for_key).first.wait_for(state="attached")
            page.faults, page.tab = partial(faults_of, page), lambda query="": new_tab(url, query)
            return page

        def refuse(dialog):
            trouble.append(dialog.message)
            dialog.dismiss()

        def open_(query="", **settings):
            client = start_server(**settings)
            page = new_tab(str(client.base_url), query + (f"#key={client.key}" if client.key else ""))
            page.client = client
            return page

        yield open_
        for page in context.pages[:1]:
            trouble += faults_of(page)
    assert trouble == []


def faults_of(page):
    found = Axe().run(page).response["violations"]
    faults = [
        (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
    ]
    is_too_wide = "[...document.querySelectorAll('html, .scroller')].some(e => e.scrollWidth > e.clientWidth)"
    return faults + ["too wide"] * page.evaluate(is_too_wide)
