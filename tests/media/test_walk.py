import os
from pathlib import Path

import pytest

from limner import MediaError
from limner.media.walk import find_media


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def found():
    return [str(each) for each in find_media(Path("in"))]


def test_media_in_name_order_without_hidden_files():
    shown = [
        "in/-rf.JPG",
        "in/a/z.mp4",
        "in/a.png",
        "in/b.cr2",
        "in/c\n\x1b.gif",
        os.fsdecode(b"in/\xff.png"),
    ]
    touch(*reversed(shown), "in/._a.png", "in/.git/a.png", "in/@eaDir/a.png", "in/a.txt", "in/a.xmp")
    os.mkfifo("in/pipe")
    assert found() == shown


def test_other_files_are_not_taken_for_media():
    touch("in/a.png")
    others = {"go.mod": b"module a\n", "a.html": b"<svg></svg>", "a.md": b"G" * 600, "a.bin": bytes(600)}
    for name, content in others.items():
        Path("in", name).write_bytes(content)
    assert found() == ["in/a.png"]


def test_links_lead_to_no_folder_twice_and_never_upwards():
    touch("in/a/1.png", "beside/2.png", "private/3.png")
    for link, target in {"a/loop": "..", "up": "..", "self": "self", "b": "a", "c": "../beside"}.items():
        Path("in", link).symlink_to(target)
    assert found() == ["in/a/1.png", "in/c/2.png"]


def test_an_unreadable_folder_is_an_error_and_the_rest_is_found(tmp_path):
    touch("in/a/1.png", "in/b/2.png")
    for path, mode in {tmp_path: 0o755, "in": 0o755, "in/b": 0o755, "in/a": 0}.items():
        Path(path).chmod(mode)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root may read anything
    try:
        error, path = find_media(Path("in"))
    finally:
        os.seteuid(user)
        Path("in/a").chmod(0o755)
    assert isinstance(error, MediaError)
    assert (str(error), path) == ("in/a: the folder cannot be read: permission denied", Path("in/b/2.png"))


def test_other_programs_previews_and_bins_are_left_out():
    package = "in/Photos Library.photoslibrary"
    own = [f"{package}/originals/A/A1.jpeg", "in/cache/a.jpg", "in/previews/a.jpg", "in/thumbs/up.jpg"]
    folders = [
        "#snapshot/1",
        "@Recently-Snapshot/1",
        "@Recycle",
        "$Recycle.Bin/1",
        "__MACOSX",
        "CaptureOne/Cache",
    ]
    folders += [
        "Catalog Previews.lrdata/1",
        "immich/thumbs/1",
        "immich/encoded-video",
        "Takeout/Google Photos/Trash",
    ]
    touch(*own, *(f"in/{folder}/a.jpg" for folder in folders))
    touch(f"{package}/resources/derivatives/masters/A/A1_4_5005_c.jpeg", f"{package}/private/a.jpg")
    Path("in/GOPR0001.THM").write_bytes(b"\xff\xd8\xff")
    assert found() == own
