"""The routes of a library."""

import io
import os
import socket

import av
import numpy as np
import psutil

from builders import COLOUR_CAPTIONS, paint, write_video
from limner import Library
from limner.media.isolation import stop_helpers
from waiting import figure, wait_until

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
    for wrong, cause in [
        ({"q": "x", "since": "May"}, "'May' is no date; write 2024, 2024-07 or 2024-07-31"),
        ({"q": "x" * 1001}, "q is too long; it may have 1,000 characters"),
        ({"kind": "film"}, "kind must be 'image' or 'video'"),
        ({"folder": "a\0"}, "no folder's name holds a zero byte"),
        ({"n": 0}, "n must be at least 1"),
    ]:
        assert client.get("/v1/search", params=wrong).json()["error"] == cause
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
    routes = [
        f"/v1/library/files/{name}/{route}" for name in names for route in ("picture", "video", "stream")
    ]
    routes += [f"/v1/search?like={tmp_path}/private.png", f"/v1/library/files/{files['b.png']['id']}/video"]
    assert {client.get(route).status_code for route in routes} == {400, 404}


def test_a_token_opens_one_files_picture_and_nothing_else(start_server, archive):
    client = start_server(library=archive, api_key="sesame")
    one, other, *_ = client.get("/v1/library/files", headers={"Authorization": "Bearer sesame"}).json()[
        "files"
    ]
    routes = {f"{one['id']}/picture": 200, f"{other['id']}/picture": 401, f"{one['id']}": 401}
    routes |= {f"{other['id']}/stream": 401, f"{one['id']}/history": 401}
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


def test_filters_work_with_and_without_a_query(start_server, family):
    client = start_server(library=family)

    def names(route, **parameters):
        answer = client.get(route, params=parameters).json()
        return [
            each["path"].rpartition("/")[2] for each in (answer["files"] if "total" in answer else answer)
        ]

    assert names("/v1/search", place="portugal") == ["park.jpg", "tram.jpg"]
    assert names("/v1/search", q="anything", until="2019-07") == ["tram.jpg"]
    assert names("/v1/library/files", since="2019", folder=family.parent / "photos/2019") == [
        "park.jpg",
        "tram.jpg",
    ]
    assert names("/v1/library/files", since="none", checked=False) == ["film.avi"]
    assert client.get("/v1/library/files?kind=video").json()["total"] == 1
    months = client.get("/v1/library/counts/dates?within=2019").json()
    assert [(each["value"], each["count"]) for each in months] == [("2019-08", 1), ("2019-07", 1)]


def test_a_folder_whose_name_is_not_text_can_be_browsed(start_server, tmp_path, image_model):
    paint({tmp_path / "photos" / os.fsdecode(b"caf\xe9") / "a.png": "red"})
    Library(tmp_path / "a.db").add(tmp_path / "photos", model=image_model)
    client = start_server(library=tmp_path / "a.db")
    [folder] = client.get("/v1/library/counts/folders", params={"within": tmp_path / "photos"}).json()
    assert client.get("/v1/library/files", params={"folder": folder["value"]}).json()["total"] == 1


def test_a_write_that_was_based_on_an_old_version_is_refused(start_server, archive):
    client = start_server(library=archive)
    seen = files_by_name(client)["a.png"]
    route, old = f"/v1/library/files/{seen['id']}", {"version": seen["version"]}
    [first] = client.put(f"{route}/caption", json={"caption": "first"} | old).json()
    for refusal in (
        client.put(f"{route}/caption", json={"caption": "x"} | old),
        client.post(f"{route}/undo", json=old),
    ):
        assert (refusal.status_code, refusal.json()["moments"]) == (409, [first])
    assert client.put(f"{route}/caption", json={"caption": "second"}).json()[0]["caption"] == "second"
    assert client.post(f"{route}/undo", json={}).json()[0]["caption"] == "first"
    assert [each["caption"] for each in client.get(f"{route}/history").json()["revisions"]] == [
        "first",
        "second",
        "first",
    ]


def test_a_stream_starts_at_its_moment_and_a_failure_has_its_status(start_server, family):
    client = start_server(library=family)
    film = files_by_name(client)["film.avi"]
    answer = client.get(
        f"/v1/library/files/{film['id']}/stream?at=28&token={film['token']}", headers={"Authorization": ""}
    )
    with av.open(io.BytesIO(answer.content)) as stream:
        frames = list(stream.decode(video=0))
    assert (len(frames), np.round(frames[0].to_ndarray(format="rgb24")[9, 9] / 255).tolist()) == (
        50,
        [1, 1, 0],
    )
    late = client.get(f"/v1/library/files/{film['id']}/stream?at=99")
    assert (late.status_code, late.json()["error"]) == (422, "it has no picture at 99 seconds or later")


def test_streams_are_few_and_an_abandoned_one_leaves_no_work(
    start_server, tmp_path, image_model, monkeypatch
):
    # Its last frame comes after 50 minutes, so its stream is long and it is quick to index.
    noise = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    write_video(tmp_path / "long.mkv", [noise] * 3, milliseconds=[0, 40, 3_000_000])
    Library(tmp_path / "a.db").add(tmp_path / "long.mkv", model=image_model)
    stop_helpers()
    client, before = start_server(library=tmp_path / "a.db"), set(psutil.Process().children())
    route = "/v1/library/files/{id}/stream?token={token}".format(**files_by_name(client)["long.mkv"])

    def start():
        connection = socket.create_connection(("127.0.0.1", client.base_url.port), 60)
        connection.sendall(f"GET {route} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 200"
        return connection

    def helpers():
        return set(psutil.Process().children()) - before

    with start(), start(), start():
        assert (client.get(route).status_code, len(helpers())) == (429, 3)
    wait_until(lambda: figure(client, "limner_queued_requests") == 0, seconds=20)
    assert not helpers()
    monkeypatch.setattr("limner.server.library.media.SECONDS_OF_SILENCE", 0.2)
    with start():  # This client stays, and reads no more.
        wait_until(lambda: figure(client, "limner_queued_requests") == 0)
        assert not helpers()
