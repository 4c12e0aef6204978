import logging
import os

import pytest

import limner
from builders import paint


@pytest.fixture
def library(tmp_path, monkeypatch, image_model, caplog):
    """A library of photos/, in the working folder, by the tiny image model."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.WARNING, "limner")
    paint({"photos/a.png": "red", "photos/b.png": "blue", "photos/deep/c.png": "black"})
    opened = limner.Library("library.db")
    opened.add("photos", model=image_model)
    return opened


@pytest.fixture
def held(library):
    """Gives the caption of each file that a search can find."""
    return lambda: {os.path.relpath(hit.path): hit.caption for hit in library.search("any", 100)}
