import logging
from pathlib import Path

import pytest

import limner
from builders import paint


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """The working folder holds photos/. Gives the caption of each picture in it, in order."""
    monkeypatch.chdir(tmp_path)
    return paint({"photos/a.png": "red", "photos/b.png": "blue", "photos/deep/c.png": "black"})


@pytest.fixture
def job(photos, image_model, caplog):
    """Makes a job on photos/ with the tiny image model."""
    caplog.set_level(logging.WARNING, "limner")
    return lambda paths="photos", **more: limner.CaptionJob(paths, **{"model": image_model} | more)


@pytest.fixture
def shown_files():
    """Gives the content of each file below a folder, but for pictures and hidden files."""

    def read(folder):
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".png")
        return {str(path): path.read_bytes() for path in paths if "/." not in f"/{path}"}

    return read
