import shutil
import socket
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from builders import paint, write_colour_webm
from limner import Library
from limner.captioner import load_several
from limner.environment import Engine
from limner.loading.models import Model
from limner.server.app import build_app
from limner.server.settings import ServerSettings

expect.set_options(timeout=30_000)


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
    """A page is as wide as a phone. A test fails if it scrolls sideways, or axe finds a serious fault."""
    trouble = []
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:

        def open_(**settings):
            page, client = context.new_page(), start_server(**settings)
            url = str(client.base_url)
            page.on("pageerror", trouble.append)
            page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
            page.on(
                "request",
                lambda each: each.url.startswith((url, "blob:", "data:")) or trouble.append(each.url),
            )
            page.goto(f"{url}/#key={client.key}" if client.key else url)
            page.faults = lambda: faults_of(page)
            return page

        yield open_
        for page in context.pages:
            trouble += faults_of(page)
    assert trouble == []


def faults_of(page):
    found = Axe().run(page).response["violations"]
    faults = [
        (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
    ]
    return faults + ["too wide"] * page.evaluate("document.documentElement.scrollWidth > innerWidth")
