import errno
import mimetypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from starlette import formparsers

from builders import draw_text, run_limner
from limner import UsageError
from waiting import figure, wait_until

FORM = {"Content-Type": "multipart/form-data; boundary=x"}
HEAD = f"POST /v1/captions HTTP/1.1\r\nHost: localhost\r\nContent-Type: {FORM['Content-Type']}\r\n"
OPENING = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'


def post(client, path, name=None, route="/v1/captions", **more):
    return client.post(route, files={"file": (name or path.name, path.read_bytes())}, **more)


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    """Gives the temporary files that are still open. They have no names, so closing one removes it."""
    files = []

    def record(**options):
        files.append(tempfile.SpooledTemporaryFile(dir=tmp_path, **options))  # noqa: SIM115
        return files[-1]

    monkeypatch.setattr(formparsers, "SpooledTemporaryFile", record)
    return lambda: [file for file in files if not file.closed]


def test_a_file_gets_its_record(client, red, clip, image_model, video_model, uploads):
    name = "../Grüße <b>.png"
    record = post(client, red, name).json()
    assert record == {
        "path": name,
        "kind": "image",
        "caption": "a red square",
        "confidence": record["confidence"],
        "model": str(image_model),
    }
    video = post(client, clip, params={"segments": True}, data={"count": "2"}).json()
    assert (video["caption"], len(video["alternatives"])) == ("red turns into blue", 1)
    assert [(each["start"], each["end"]) for each in video["segments"]] == [(0, 0.32)]
    assert post(client, red, data={"model": str(video_model)}).json()["model"] == str(video_model)
    assert uploads() == []


def test_explanations_metrics_and_the_openapi_document(client, red, clip):
    image, video = (post(client, path, route="/v1/explanations").json() for path in (red, clip))
    assert [(each["word"], len(each["regions"])) for each in image["words"]] == [
        ("a", 4),
        ("red", 4),
        ("square", 4),
    ]
    assert (len(video["pictures"]), len(video["words"][0]["frames"])) == (4, 4)
    client.get("/no/such/route")
    assert figure(client, 'limner_requests_total{route="/v1/explanations",status="200"}') == 2
    assert "no/such" not in client.get("/metrics").text
    routes = client.get("/openapi.json").json()["paths"]
    assert {"/v1/captions", "/v1/chat/completions", "/v1/models", "/healthz", "/metrics"} <= routes.keys()
    assert "multipart/form-data" in routes["/v1/captions"]["post"]["requestBody"]["content"]


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"files": {"file": ("a.jpg", b"junk")}}, 422, "not an image or a video"),
        ({"files": {"file": ("a.jpg", b"")}}, 422, "empty"),
        ({"files": {"picture": ("a.jpg", b"junk")}}, 400, "field `file`"),
        ({"files": {"file": (None, "examples/photo.jpg")}}, 400, "field `file`"),
        ({"files": [("file", ("a", b"1")), ("file", ("b", b"2"))]}, 400, "one file"),
        ({"files": {"file": ("a", b"1")}, "data": {"model": "uat"}}, 404, "not served here"),
        ({"files": {"file": ("a", b"1")}, "data": {"prefix": "a" * 70_000}}, 400, "too large"),
        ({"files": {"file": ("a", b"1")}, "data": dict.fromkeys("abc", "a" * 30_000)}, 400, "too large"),
        ({"files": {"file": ("a", b"1"), "other": ("b", bytes(70_000))}}, 400, "too large"),
        ({"files": {"file": ("a", b"1"), "model": ("model", b"uat")}}, 404, "not served here"),
        ({"files": {"file": ("a", b"1")}, "data": {"bean": "2"}}, 400, "bean"),
        ({"files": {"file": ("a", b"1")}, "params": {"beam": 999}}, 400, "beam must be at most 16"),
        ({"files": {"file": ("a", b"1")}, "params": {"beam": "wide"}}, 400, "beam must be a whole number"),
        ({"files": {"file": ("a", b"1")}, "params": {"read": "perhaps"}}, 400, "read must be true or false"),
        ({"files": {"file": ("a", b"1")}, "data": {"temperature": "0"}}, 400, "must be more than 0"),
        ({"files": {"file": ("a", b"1")}, "data": {"ban": "a" * 1001}}, 400, "it may have 1,000 characters"),
        ({"files": {"file": ("a", b"1")}, "params": {"style": "x"}}, 400, "no style"),
        ({"json": {"file": "examples/photo.jpg"}}, 415, "multipart"),
        ({"content": b"nonsense", "headers": FORM}, 400, "multipart body"),
        ({"content": OPENING + b"half", "headers": FORM}, 400, "cut short"),
    ],
)
def test_a_bad_request_gets_its_cause(client, uploads, request_, status, cause):
    answer = client.post("/v1/captions", **request_)
    assert (answer.status_code, uploads()) == (status, [])
    assert cause in answer.json()["error"]


@pytest.mark.parametrize("length", ["Content-Length: 2000000", "Transfer-Encoding: chunked"])
def test_an_upload_past_the_limit_is_refused_before_it_ends(client, uploads, monkeypatch, length):
    monkeypatch.setenv("LIMNER_MAX_UPLOAD_MIB", "1")
    head = f"{HEAD}{length}\r\n\r\n"
    body = OPENING + bytes(2**20)
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60) as connection:
        connection.sendall(
            head.encode() + (b"%x\r\n%b\r\n" % (len(body), body) if "chunked" in length else b"")
        )
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert uploads() == []


def test_an_abandoned_upload_is_removed_and_frees_its_place(client, uploads):
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(HEAD.encode() + b"Content-Length: 9999\r\n\r\n" + OPENING)
        wait_until(uploads)
    wait_until(lambda: figure(client, "limner_queued_requests") == 0)
    assert uploads() == []


def test_a_large_upload_goes_to_disk_and_a_full_disk_is_reported(client, red, uploads, monkeypatch):
    files = {"file": ("large.png", red.read_bytes() + bytes(2**21))}
    assert client.post("/v1/captions", files=files).json()["caption"] == "a red square"

    def full_disk(**options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full_disk)
    answer = client.post("/v1/captions", files=files)
    assert (answer.status_code, uploads()) == (507, [])


def test_waiting_images_are_batched_a_full_queue_says_so_and_each_gets_its_own(
    start_server, images, red, hold
):
    client, gate, paths = start_server(queue_size=6), hold("image"), list(images[1])
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda path: post(client, path), paths)
        wait_until(lambda: figure(client, "limner_queued_requests") == 6)
        refused = post(client, red)
        time.sleep(0.5)  # for the last uploads to join the line
        gate.set()
        assert [answer.json()["caption"] for answer in answers] == list(images[1].values())
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert figure(client, "limner_batch_images_count") < figure(client, "limner_batch_images_sum") == 6


def test_videos_starve_neither_images_nor_the_health_check(start_server, red, clip, hold):
    client, gate = start_server(queue_size=4), hold("video")
    with ThreadPoolExecutor(4) as pool:
        videos = [pool.submit(post, client, clip) for _ in range(4)]
        wait_until(lambda: any(each.done() for each in videos))
        try:
            assert post(client, red).json()["caption"] == "a red square"
            assert client.get("/healthz").json() == {"status": "ok"}
        finally:
            gate.set()
    assert sorted(each.result().status_code for each in videos) == [200, 200, 200, 429]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "Captions.example"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(start_server, headers, status):
    assert (
        start_server(allowed_hosts=("captions.example",)).get("/v1/models", headers=headers).status_code
        == status
    )


def test_a_key_guards_all_but_the_page_and_the_health_check(start_server, red):
    client = start_server(api_key="sesame")
    statuses = [
        client.get(route).status_code
        for route in ("/", "/page/main.js", "/healthz", "/metrics", "/v1/models")
    ]
    assert statuses == [200, 200, 200, 401, 401]
    keys = [b"Bearer sesame", b"Bearer sesam", b"Bearer \xff", b"sesame"]
    assert [post(client, red, headers={"Authorization": key}).status_code for key in keys] == [
        200,
        401,
        401,
        401,
    ]


def test_another_address_needs_a_key_and_a_taken_port_is_named(client, image_model):
    exposed = run_limner("serve", "--host", "0.0.0.0", "--model", "no-such-model")
    assert (exposed.returncode, "give --api-key" in exposed.stderr) == (2, True)
    taken = run_limner("serve", "--port", client.base_url.port, "--model", image_model)
    assert (taken.returncode, "choose another --port" in taken.stderr) == (1, True)


def test_sigterm_finishes_the_request_in_flight(image_model, red, tmp_path):
    command = [sys.executable, "-m", "limner", "serve", "--port", "0", "--model", image_model]
    body = OPENING + red.read_bytes() + b"\r\n--x--\r\n"
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            announced = next(line for line in server.stderr if "http://127.0.0.1:" in line)
            port = int(announced.rpartition(":")[2])
            before = set(tmp_path.iterdir())
            with (
                socket.create_connection(("127.0.0.1", port), timeout=60) as connection,
                httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
            ):
                connection.sendall(f"{HEAD}Content-Length: {len(body)}\r\n\r\n".encode() + body[:-20])
                wait_until(lambda: figure(client, "limner_queued_requests") == 1)
                server.send_signal(signal.SIGTERM)
                time.sleep(0.5)
                connection.sendall(body[-20:])
                assert b'"caption":"a red square"' in connection.makefile("rb").read()
            assert server.wait(60) in (0, -signal.SIGTERM)
        finally:
            server.kill()
    assert set(tmp_path.iterdir()) <= before


def test_keywords_come_from_the_requests_own_words_and_never_from_a_path(client, red, tmp_path):
    (tmp_path / "secret.txt").write_text("hidden")

    def best(vocabulary):
        asked = {"vocabulary": vocabulary, "keywords": "1", "always_best": "true"}
        return post(client, red, data=asked).json()["keywords"]

    assert best("Rot, Blau") in (["Rot"], ["Blau"])
    assert best("red, or pink\n") == ["red, or pink"]
    assert best(named := str(tmp_path / "secret.txt")) == [named]
    assert post(client, red, data={"vocabulary": "a," * 300}).status_code == 400


def test_text_is_read_on_request(client, tmp_path):
    files = {
        "file": ("sign.png", draw_text(tmp_path / "a.png", (400, 120), ("Open today", 60, 30)).read_bytes())
    }
    record = client.post("/v1/captions?read=true", files=files).json()
    assert record["text"] == "Open today"
    assert record["caption"].endswith('"Open today"')
    assert "text" not in client.post("/v1/captions", files=files).json()
    for query, cause in {
        "detail=true": "needs a model with a check",
        "detail_model=a/b": "detail_model is not a parameter of this route",
    }.items():
        refusal = client.post(f"/v1/captions?{query}", files=files)
        assert refusal.status_code == 400
        assert cause in refusal.json()["error"]


def test_uploads_that_trickle_give_up_their_places(start_server, red):
    client = start_server(queue_size=2)
    with ExitStack() as stack:
        connections = [
            stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port), 60))
            for _ in range(2)
        ]
        for connection, extra in zip(connections, (b"", bytes(2000)), strict=True):
            connection.sendall(HEAD.encode() + b"Content-Length: 9999\r\n\r\n" + OPENING + extra)
        wait_until(lambda: figure(client, "limner_queued_requests") == 2)
        time.sleep(0.6)
        assert post(client, red).status_code == 200
        assert connections[0].recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize(("kind", "running"), [("video", 2), ("image", 1)])
def test_work_for_a_client_that_has_gone_is_dropped(start_server, red, clip, hold, kind, running):
    client, gate = start_server(batch_size=1), hold(kind)
    path = clip if kind == "video" else red
    body = OPENING + path.read_bytes() + b"\r\n--x--\r\n"
    with ExitStack() as stack:
        for _ in range(8):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port)))
            connection.sendall(HEAD.encode() + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        wait_until(lambda: figure(client, "limner_queued_requests") == 8 and gate.calls == running)
    wait_until(lambda: figure(client, "limner_queued_requests") == 0)
    gate.set()
    assert post(client, path).status_code == 200
    assert gate.calls == running + 1


def test_an_owner_may_allow_another_origin(start_server, red):
    client = start_server(allowed_origins=("http://localhost:5173",), api_key="sesame")
    asked = {
        "Origin": "http://localhost:5173",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert client.options("/v1/captions", headers=asked).status_code == 200
    answers = [
        post(client, red, headers={"Origin": f"http://localhost:{port}", "Authorization": f"Bearer {key}"})
        for port, key in [(5173, "sesame"), (5173, "wrong"), (5174, "sesame")]
    ]
    assert [(each.status_code, each.headers.get("Access-Control-Allow-Origin")) for each in answers] == [
        (200, "http://localhost:5173"),
        (401, "http://localhost:5173"),
        (403, None),
    ]
    with pytest.raises(UsageError, match="as a browser does"):
        start_server(allowed_origins=("*",))


def test_scripts_keep_their_type_whatever_the_system_says(start_server):
    mimetypes.add_type("text/plain", ".js")
    assert start_server().get("/page/main.js").headers["Content-Type"].startswith("text/javascript")
