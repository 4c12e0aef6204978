"""What Limner rewrites stays its owner's, and what it adds is as private as the picture."""

import os
import struct
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import limner
from builders import COLOUR_CAPTIONS, paint

RED = COLOUR_CAPTIONS["red"]
ADA, FAMILY, NOBODY = 1234, 2345, 65534
BARE_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"/>'
    "</x:xmpmeta>"
)
ACCESS_LIST = "system.posix_acl_access"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's owners and attributes")
as_root = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="only root gives files away"
)


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paint({"photos/a.png": "red"})
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(params=["picture", "xmp", "text", "document", "csv", "jsonl", "library"])
def rewriting(request, image_model):
    """Gives a file, and a function that has Limner rewrite it and returns the causes of any failures."""

    def job(**options):
        try:
            return [
                each.cause for each in limner.CaptionJob("photos", model=image_model, **options).run().failed
            ]
        except limner.JobError as error:
            return [str(error)]

    def alt():
        report = limner.fill_alt(
            "photos", write=True, captioner=limner.load(image_model), read=False, min_support=0
        )
        return [each.cause for each in report.failed]

    def index():
        library = limner.Library("library.db")
        library.add("photos", model=image_model)
        return [each.cause for each in library.write_xmp(embed=True).failed]

    name, content, rewrite = {
        "picture": ("a.png", None, lambda: job(format="xmp", embed=True)),
        "xmp": ("a.xmp", BARE_XMP, lambda: job(format="xmp")),
        "text": ("a.txt", "old", lambda: job(format="sidecar", overwrite=True)),
        "document": ("page.md", "![](a.png)", alt),
        "csv": ("all.csv", "old", lambda: job(output="photos/all.csv", overwrite=True)),
        "jsonl": ("all.jsonl", "old", lambda: job(output="photos/all.jsonl", overwrite=True)),
        "library": ("a.png", None, index),
    }[request.param]
    path = Path("photos", name)
    if content:
        path.write_text(content)
    return path, rewrite


def access_list(user):
    """The owner may read and write, that one user may read, and the owning group may do nothing."""
    entries = [(0x01, 6, -1), (0x02, 4, user), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)


def describe(path):
    status = path.stat()
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, status.st_mode & 0o7777, attributes


@contextmanager
def as_nobody():
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


@as_root
def test_a_rewritten_file_keeps_its_owner_mode_and_attributes(rewriting):
    path, rewrite = rewriting
    os.chown(path, ADA, FAMILY)
    os.setxattr(path, "user.xdg.comment", b"by the lake")
    os.setxattr(path, ACCESS_LIST, access_list(NOBODY))
    before = describe(path)
    assert rewrite() == []
    assert RED.encode() in path.read_bytes()
    assert describe(path) == before


def test_a_rewritten_file_gains_no_readers_from_its_folder(rewriting):
    path, rewrite = rewriting
    path.chmod(0o640)
    os.setxattr("photos", "system.posix_acl_default", access_list(NOBODY))
    assert (rewrite(), describe(path)[2:]) == ([], (0o640, {}))


@pytest.mark.parametrize("reason", ["read-only", "hard links"])
def test_a_file_that_cannot_be_kept_whole_is_refused(rewriting, reason):
    path, rewrite = rewriting
    path.chmod(0o444) if reason == "read-only" else Path("backup").hardlink_to(path)
    before = path.read_bytes(), path.stat().st_ino
    [cause] = rewrite()
    assert reason in cause
    assert (path.read_bytes(), path.stat().st_ino) == before


@as_root
def test_another_users_file_is_not_taken_over():
    from limner.store.user_files import write_user_file

    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        shared, picture = Path(folder, "a.txt"), Path(folder, "b.png")
        for path, mode in {shared: 0o666, picture: 0o640}.items():
            path.write_text("Ada's")
            os.chown(path, ADA, FAMILY)
            path.chmod(mode)
        with as_nobody():
            with pytest.raises(PermissionError, match="belongs to another user"):
                write_user_file(shared, b"mine")
            write_user_file(Path(folder, "b.txt"), b"new", picture=picture)
        assert (shared.read_text(), len(list(Path(folder).iterdir()))) == ("Ada's", 3)
        # It cannot have the picture's group, so no group may read it.
        assert describe(Path(folder, "b.txt"))[:3] == (NOBODY, NOBODY, 0o600)


@pytest.mark.parametrize("rewriting", ["picture", "xmp", "text", "library"], indirect=True)
@pytest.mark.parametrize("place", ["outside", "photos/.inside"])
def test_a_link_to_a_file_is_followed_only_within_the_folder(rewriting, place):
    path, rewrite = rewriting
    Path(place).mkdir()
    target = path.rename(Path(place, path.name))
    path.symlink_to(target.absolute())
    before, causes = target.read_bytes(), rewrite()
    assert path.is_symlink()
    if place == "outside":
        assert (target.read_bytes(), len(causes)) == (before, 1)
        assert "a link leads out of the folder" in causes[0]
    else:
        assert (causes, RED.encode() in target.read_bytes()) == ([], True)


@pytest.mark.parametrize(
    "options", [{"format": "sidecar"}, {"format": "xmp"}, {"format": "xmp", "embed": True}]
)
def test_nothing_is_written_in_a_linked_folder_unless_that_is_the_one_given(image_model, options):
    paint({"outside/b.png": "red"})
    Path("photos/linked").symlink_to(Path("outside").absolute())
    before = {each: each.read_bytes() for each in Path("outside").iterdir()}
    summary = limner.CaptionJob("photos", model=image_model, **options).run()
    assert (summary.done, [each.path for each in summary.failed]) == (1, ["photos/linked/b.png"])
    assert {each: each.read_bytes() for each in Path("outside").iterdir()} == before
    assert limner.CaptionJob("photos/linked", model=image_model, **options).run().done == 1


def test_a_library_writes_within_the_folders_that_it_was_given(image_model):
    paint({"outside/b.png": "red"})
    Path("photos/linked").symlink_to(Path("outside").absolute())
    Path("mounted").symlink_to("photos")
    library = limner.Library("library.db")
    library.add("mounted", model=image_model)
    for paths in ((), "mounted", ["mounted/a.png", "mounted/linked/b.png"]):
        assert [Path(each.path).name for each in library.write_xmp(paths).failed] == ["b.png"]
    assert (Path("photos/a.xmp").exists(), Path("outside/b.xmp").exists()) == (True, False)


def test_a_dangling_sidecar_and_a_linked_document_lead_nowhere(image_model):
    Path("photos/a.txt").symlink_to(Path("elsewhere.txt").absolute())
    assert limner.CaptionJob("photos", model=image_model, format="sidecar", overwrite=True).run().failed
    Path("page.md").write_text("![](a.png)")
    Path("photos/page.md").symlink_to(Path("page.md").absolute())
    report = limner.fill_alt(
        "photos/page.md", write=True, captioner=limner.load(image_model), read=False, min_support=0
    )
    assert "a link leads out" in report.failed[0].cause
    assert (Path("elsewhere.txt").exists(), Path("page.md").read_text()) == (False, "![](a.png)")


@pytest.mark.parametrize(("form", "name"), [("sidecar", "a.txt"), ("xmp", "a.xmp")])
@pytest.mark.parametrize(
    ("of_picture", "of_sidecar"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644), (0o777, 0o644)], ids=oct
)
def test_a_sidecar_is_no_more_readable_than_its_picture(image_model, form, name, of_picture, of_sidecar):
    Path("photos/a.png").chmod(of_picture)
    limner.CaptionJob("photos", model=image_model, format=form).run()
    assert describe(Path("photos", name))[2] == of_sidecar


@as_root
def test_a_sidecar_has_its_pictures_owner_and_readers(image_model):
    os.chown("photos/a.png", ADA, FAMILY)
    os.setxattr("photos/a.png", ACCESS_LIST, access_list(NOBODY))
    limner.CaptionJob("photos", model=image_model, format="xmp").run()
    assert describe(Path("photos/a.xmp")) == describe(Path("photos/a.png"))


def test_a_new_library_its_journal_and_a_jobs_progress_are_private(image_model):
    from limner.library.database import connect
    from limner.store.database import transaction

    limner.Library("new/library.db").add("photos", model=image_model)
    with connect(Path("new/library.db")) as database, transaction(database):
        database.execute("DELETE FROM files")
        modes = {each.name: describe(each)[2] for each in Path("new").iterdir()}
    assert modes == {"library.db": 0o600, "library.db-journal": 0o600}
    limner.CaptionJob("photos", model=image_model, output="all.csv").run()
    assert describe(Path(".all.csv.limner"))[2] == 0o700
