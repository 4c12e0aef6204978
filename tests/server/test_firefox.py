"""The main ways through the page in Firefox, which Playwright cannot drive as distributions build it."""

import json
import shutil
import socket
import subprocess

import numpy as np
import pytest
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from builders import write_video
from limner import Library
from pages import saved
from waiting import wait_until

BOX, STATUS = ".editor textarea", "#status"


class Firefox:
    def __init__(self, driver):
        self.driver = driver

    def open(self, client, query=""):
        self.driver.navigate(f"{client.base_url}/{query}#key={client.key or ''}")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, arguments, sandbox=None)

    def wait_for(self, selector, test="true", *arguments):
        """Wait for an element `it` that is on the screen and passes a test, and give it."""
        found = f"[...document.querySelectorAll({selector!r})].find((it) => it.checkVisibility() && ({test}))"
        return wait_until(lambda: self.run(f"return {found}", *arguments))

    def wait_for_text(self, selector, text):
        return self.wait_for(selector, "(it.value || it.textContent).includes(arguments[0])", text)

    def settle(self):
        self.wait_for("body", "!it.querySelector('.changes[aria-disabled]')")

    def press(self, *keys):
        """Each is a text to type, or a tuple of keys to hold together."""
        actions = self.driver.actions.sequence("key", "keyboard")
        for chord in (each for key in keys for each in ([key] if isinstance(key, tuple) else key)):
            for key in chord:
                actions.key_down(key)
            for key in reversed(chord):
                actions.key_up(key)
        actions.perform()

    def click(self, selector, text="", times=1):
        target = self.wait_for_text(selector, text)
        self.run("arguments[0].scrollIntoView({block: 'center'})", target)
        actions = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        actions.pointer_move(0, 0, origin=target)
        for _ in range(times):
            actions.pointer_down().pointer_up().pause(60)
        actions.perform()


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    # No name resolves, so neither the page nor the browser itself can reach past loopback.
    preferences = {"network.dns.disabled": True, "network.proxy.type": 0, "media.autoplay.default": 0}
    profile, port = tmp_path_factory.mktemp("firefox"), free_port()
    preferences |= {"marionette.port": port, "focusmanager.testmode": True}
    lines = [f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items()]
    (profile / "user.js").write_text("".join(lines))
    # Marionette's own launcher runs Python between fork and exec, which can deadlock beside other threads.
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            started = Marionette(port=port)
            started.start_session(timeout=400)
            yield started
            started.delete_session()
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def firefox(driver):
    yield Firefox(driver)
    driver.navigate("about:blank")


def test_the_review_saves_only_what_is_meant_and_undoes_it(firefox, start_server, archive):
    firefox.open(start_server(library=archive), "?view=review")
    firefox.wait_for(BOX)
    firefox.press((Keys.CONTROL, "a"), "mine", Keys.ENTER, Keys.ENTER)
    firefox.wait_for_text(".left", "3 captions")
    firefox.settle()
    firefox.press((Keys.CONTROL, "z"), " ")
    firefox.click("button.save", "Accept", times=2)
    firefox.wait_for_text(".left", "2 captions")
    firefox.settle()
    assert (len(saved(archive)), list(saved(archive).values()).count("mine")) == (2, 1)

    third = Library(archive).browse(1, unchecked=True)[0]
    Library(archive).correct(third.id, "theirs")
    firefox.press(Keys.ENTER)
    firefox.wait_for_text(BOX, "theirs")
    for left in ("2 captions", "3 captions"):
        firefox.settle()
        firefox.click("#undo")
        firefox.wait_for_text(".left", left)
    assert list(saved(archive).values()) == ["theirs"]


def test_a_slip_in_an_open_file_is_a_draft_and_the_address_holds_the_file(firefox, start_server, archive):
    Library(archive).correct(archive.with_name("photos") / "a.png", "Grandma's kitchen")
    firefox.open(start_server(library=archive), "?kind=image")
    firefox.click(".tile", "Grandma")
    firefox.wait_for_text(BOX, "Grandma")
    firefox.press((Keys.CONTROL, "a"), "x", Keys.ESCAPE)
    firefox.wait_for(".tile:focus .is-draft")
    firefox.press(Keys.ENTER)
    firefox.wait_for_text(".state", "Draft")
    firefox.settle()
    firefox.press(Keys.ENTER)
    firefox.wait_for_text(STATUS, "Nothing was saved")
    firefox.driver.refresh()
    firefox.wait_for(BOX, "it.value === 'x'")
    firefox.driver.go_back()
    firefox.wait_for("body", "!it.querySelector('dialog[open]') && it.querySelectorAll('.tile').length === 3")
    assert saved(archive) == {"a.png": "Grandma's kitchen"}


def test_an_avi_plays_from_a_shot_to_its_end(firefox, start_server, tmp_path, image_model):
    # Noise makes the keyframes as large as a real film's, which decides how the stream is divided.
    noise = np.random.default_rng(0).integers(0, 128, (240, 320, 3), np.uint8)
    write_video(tmp_path / "a.avi", [noise] * 100 + [noise + 127] * 100, codec="mpeg4", options={"qmax": "2"})
    (library := Library(tmp_path / "a.db")).add(tmp_path / "a.avi", model=image_model)
    firefox.open(start_server(library=library.path), f"?file={library.browse()[0].id}&at=4")
    firefox.wait_for_text(".editor .label", "Caption of the shot 0:04")
    firefox.wait_for("video", "it.readyState > 1 && it.videoWidth && Math.abs(it.currentTime - 4) < 0.5")
    # The first shot's stream must then run on over what is held of the second.
    firefox.wait_for("video", "it.buffered.end(0) > 7.9")
    firefox.click(".shots button", "0:00\u20130:04")
    video = firefox.wait_for("video", "it.readyState > 1 && !it.seeking && it.currentTime < 0.5")
    firefox.run("Object.assign(arguments[0], {muted: true, playbackRate: 4}).play()", video)
    firefox.wait_for("video", "it.ended && it.currentTime > 7.5")


def test_dropped_files_are_kept_once_and_shared_by_two_tabs(firefox, client, red):
    def add(summary):
        firefox.wait_for("#files").send_keys(str(red))
        firefox.wait_for_text(STATUS, summary)

    firefox.open(client)
    add("1 captioned")
    first = firefox.driver.current_window_handle
    firefox.driver.switch_to_window(firefox.driver.open("tab")["handle"])
    firefox.open(client)
    firefox.click("textarea")
    firefox.press((Keys.CONTROL, "a"), "mine")
    firefox.driver.close()
    firefox.driver.switch_to_window(first)
    firefox.wait_for_text("textarea", "mine")
    add("1 captioned; 1 file was here already")
    firefox.click("button.undo")
    firefox.wait_for_text("textarea", "a red square")
    firefox.wait_for_text(".alternatives button", "mine")
