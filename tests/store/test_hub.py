"""Downloading one tower, from a hub on the loopback address."""

import hashlib
import json
import os
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save

from builders import EXAMPLES, run_limner
from limner import ModelError
from limner.store import hub as downloads
from limner.store.hub import fetch_folder, fetch_tower

COMMIT = "a" * 40
VALUES = np.random.default_rng(0).random((4, 750_000), np.float32)  # 3 MB each
TENSORS = dict(zip(["text.a", "vision.a", "vision.b", "warmth"], VALUES, strict=True))
CHECKPOINT = save(TENSORS)
DIGEST = hashlib.sha256(VALUES[1:3].tobytes()).hexdigest()
TOWER_BYTES = VALUES[1:3].nbytes


class Hub(BaseHTTPRequestHandler):
    """Serves the server's `content`. Its `budget` is how many bytes it may still send.

    A `refusal` is (part of a path, status, Retry-After), and holds until the client has slept `busy_for`.
    """

    def answer(self, status, body=b"", **headers):
        self.send_response_only(status)
        for name, value in {
            "Content-Length": len(body),
            "Date": formatdate(0, usegmt=True),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        server = self.server
        part, status, retry_after = server.refusal
        if part in self.path and sum(server.sleeps) < server.busy_for:
            self.answer(status, **({"Retry_After": retry_after} if retry_after else {}))
        elif "/tree/" in self.path:
            listing = [{"type": "file", "path": "config.json", "size": 2, "oid": "b" * 40}]
            self.answer(200, json.dumps(listing).encode())
        elif self.path.startswith("/api/"):
            self.answer(200, json.dumps({"id": "someone/towers", "sha": COMMIT}).encode())
        elif self.path.endswith("config.json"):
            self.answer(200, b"{}", ETag="b" * 40, X_Repo_Commit=COMMIT)
        elif self.command == "HEAD":
            self.answer(200)
        else:
            self.send_checkpoint()

    do_HEAD = do_GET

    def send_checkpoint(self):
        server = self.server
        assert self.path == f"/someone/towers/resolve/{COMMIT}/model.safetensors"
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        content = server.content[start : last + 1] if server.honours_ranges else server.content
        self.send_response(206 if server.honours_ranges else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        content = content[: min(server.budget, server.most_a_connection)]
        server.budget -= len(content)
        server.sent += len(content)
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path, empty_cache):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        vars(server).update(
            content=CHECKPOINT, sent=0, budget=10**9, most_a_connection=10**9, honours_ranges=True
        )
        vars(server).update(refusal=("", 200, None), busy_for=0, sleeps=[])
        monkeypatch.setattr(time, "sleep", server.sleeps.append)
        server.handle_error = lambda *_: None  # The client hangs up on an answer that is too long.
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def fetch():
    path = fetch_tower("someone/towers", COMMIT, "vision.", DIGEST)
    tensors = load_file(path)
    np.testing.assert_array_equal([tensors["vision.a"], tensors["vision.b"]], VALUES[1:3])
    return path


def test_only_the_tower_is_downloaded_and_only_once_even_by_two_at_once(hub):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: fetch(), range(2))
    assert (first, list(load_file(first))) == (second, ["vision.a", "vision.b"])
    assert TOWER_BYTES < hub.sent < TOWER_BYTES + 1000


def test_an_interrupted_download_goes_on_where_it_stopped(hub):
    hub.budget = 4_500_000
    with pytest.raises(ModelError, match="cannot download it"):
        fetch()
    hub.budget, hub.sent = 10**9, 0
    fetch()
    assert hub.sent < TOWER_BYTES - 3_900_000


def test_dropped_connections_are_made_again(hub):
    hub.most_a_connection = 1_100_000
    fetch()


# The hub's clock stands at the start of 1970.
WAITS = ["600", "Thu, 01 Jan 1970 00:10:00 GMT", "Thu Jan  1 00:10:00 1970"]


@pytest.mark.parametrize("retry_after", WAITS)
@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("part", ["model.safetensors", "/api/", "/tree/", "config.json"])
def test_a_download_waits_as_long_as_a_busy_hub_asks(hub, part, status, retry_after):
    hub.refusal, hub.busy_for = (part, status, retry_after), 600
    fetch()
    assert (fetch_folder("someone/towers", ["config.json"]) / "config.json").read_text() == "{}"
    assert hub.sleeps in ([600], [601])


@pytest.mark.parametrize("retry_after", ["5", "soon", None])
def test_a_hub_that_stays_busy_is_given_up_on(hub, retry_after):
    hub.refusal, hub.busy_for = ("someone", 429, retry_after), 10**9
    with pytest.raises(ModelError, match=r"cannot download it .*429"):
        fetch()
    with pytest.raises(ModelError, match=r"cannot download it .*429"):
        fetch_folder("someone/towers", ["config.json"])


def test_what_the_hub_lacks_fails_without_a_wait(hub):
    hub.refusal, hub.busy_for = ("someone", 404, None), 10**9
    with pytest.raises(ModelError, match=r"cannot download it .*404"):
        fetch()
    with pytest.raises(ModelError, match=r"cannot download it .*404"):
        fetch_folder("someone/towers", ["config.json"])
    assert not hub.sleeps


@pytest.mark.parametrize("content", [b"<html>Sign in first</html>", b"\2" + bytes(7) + b"??", save({})])
def test_an_answer_that_is_no_checkpoint_is_an_error(hub, content):
    hub.content, hub.refusal, hub.busy_for = content, ("/api/", 200, None), 10**9
    with pytest.raises(ModelError, match="cannot download it"):
        fetch()
    with pytest.raises(ModelError, match="cannot download it"):
        fetch_folder("someone/towers", ["config.json"])


def test_a_bug_is_not_taken_for_a_failure_of_the_network(hub, monkeypatch):
    monkeypatch.setattr(downloads, "track", lambda: None)
    with pytest.raises(TypeError):
        fetch()


def test_a_mirror_that_ignores_ranges_still_works(hub):
    hub.honours_ranges = False
    fetch()


def test_wrong_bytes_are_refused_and_not_kept(hub, empty_cache):
    hub.content = save(TENSORS | {"vision.b": VALUES[0]})
    with pytest.raises(ModelError, match="fails its checksum"):
        fetch()
    assert {path.suffix for path in empty_cache.glob("towers/*/*")} <= {".lock"}


@pytest.mark.parametrize("suffix", [".safetensors", ".partial"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:9],
        lambda whole: bytes(4_000_000),
        lambda whole: whole[:-1] + b"?",
        lambda whole: whole * 2,
    ],
)
def test_a_damaged_download_is_replaced(hub, suffix, damage):
    path = fetch()
    whole = path.read_bytes()
    path.unlink()
    path.with_suffix(suffix).write_bytes(damage(whole))
    assert fetch().read_bytes() == whole


def test_a_checkpoint_in_the_hubs_cache_is_used_unless_it_is_damaged(hub, tmp_path):
    cached = tmp_path / f"hub/models--someone--towers/snapshots/{COMMIT}/model.safetensors"
    cached.parent.mkdir(parents=True)
    cached.write_bytes(CHECKPOINT)
    assert (fetch(), hub.sent) == (cached, 0)
    cached.write_bytes(CHECKPOINT[:-10])
    assert fetch() != cached


def test_a_hub_that_never_answers_is_given_up_on(hub, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("LIMNER_CONNECT_SECONDS", "1")
        with pytest.raises(ModelError, match="no answer in 1 s"):
            fetch()


@pytest.mark.parametrize("command", [("caption", EXAMPLES / "photo.jpg"), ("fetch",)])
@pytest.mark.parametrize(("offline", "cause"), [("1", "offline mode is enabled"), ("0", "refused")])
def test_without_a_network_the_error_says_how_to_fetch_ahead(tmp_path, empty_cache, command, offline, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        settings = {"HF_HUB_OFFLINE": offline, "HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "hub")}
        done = run_limner(*command, env=os.environ | settings)
    line = done.stderr.splitlines()[-1]
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    for expected in (cause, "`limner fetch`", str(empty_cache)):
        assert expected in line
