"""The mechanism of migrations. tests/promises/ opens what each format stored."""

import os
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import limner
from interruptions import Migrating, add_stars, run_until
from limner.library.database import connect
from limner.store.migrations import LIBRARY_STEPS, latest
from limner.store.model_folder import open_model

PROMISES = Path(__file__).parents[1] / "promises"
NEXT = latest(LIBRARY_STEPS) + 1
NOBODY = 65534


@pytest.fixture
def library(monkeypatch):
    """A stored library with a step due, in a folder that any user may enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        path = Path(shutil.copyfile(PROMISES / "library-1/library.db", Path(folder, "library.db")))
        limner.Library(path).count()
        monkeypatch.setitem(LIBRARY_STEPS, NEXT, add_stars)
        yield path


def dump(database):
    rows = database.execute("SELECT * FROM corrections")
    return tuple(database.execute("PRAGMA user_version").fetchone()), list(map(tuple, rows))


def stored(path):
    with closing(sqlite3.connect(path)) as database:
        return dump(database)


def with_stars(before):
    assert before[1]
    return (NEXT,), [(*row, 1) for row in before[1]]


def test_a_library_takes_a_step_once(library):
    before = stored(library)
    for _ in range(2):
        assert limner.Library(library).count() == 7
    assert stored(library) == with_stars(before)


def test_a_step_that_fails_undoes_the_steps_before_it(library, monkeypatch):
    before = library.read_bytes()
    monkeypatch.setitem(LIBRARY_STEPS, NEXT + 1, lambda database: database.execute("DROP TABLE absent"))
    with pytest.raises(limner.JobError, match="Nothing that was saved is lost"):
        limner.Library(library).count()
    assert library.read_bytes() == before


@pytest.mark.parametrize("modes", [(0o444, 0o777), (0o666, 0o555)], ids=["file", "folder"])
def test_a_read_only_library_is_migrated_in_memory_and_takes_no_writes(library, modes):
    before, content, user = stored(library), library.read_bytes(), os.geteuid()
    library.chmod(modes[0])
    library.parent.chmod(modes[1])
    os.seteuid(user or NOBODY)  # Root may write to anything.
    try:
        with connect(library) as database:
            assert dump(database) == with_stars(before)
        with pytest.raises(limner.JobError, match="readonly"), connect(library) as database:
            database.execute("DELETE FROM corrections")
    finally:
        os.seteuid(user)
    assert library.read_bytes() == content


def test_a_library_killed_at_any_line_of_its_migration_is_whole(library):
    before, content = stored(library), library.read_bytes()
    job, files = Migrating(str(library)), ("store/migrations.py", "interruptions.py")
    lines, code = run_until(job, files=files)
    assert (code, stored(library)) == (0, with_stars(before))
    for line in range(1, lines + 1):
        library.write_bytes(content)
        assert run_until(job, line, files)[1] == -signal.SIGKILL
        assert stored(library) in (before, with_stars(before))
        assert limner.Library(library).count() == 7
        assert stored(library) == with_stars(before)


@pytest.mark.parametrize("version", ["version-1", "version-2"])
def test_opening_a_model_changes_neither_its_files_nor_its_digest(version, tmp_path):
    folder = shutil.copytree(PROMISES / version / "uat-model", tmp_path / "model")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    model = open_model(folder)
    assert model.config.model.step_encoding == "sinusoids"
    assert model.digest[:12] == {"version-1": "13a039b84f85", "version-2": "8607db31c860"}[version]
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before
