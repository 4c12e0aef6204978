import os
from pathlib import Path

import pytest

import limner
from builders import write_colour_images, write_moving_clips
from limner.media.isolation import stop_helpers


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache and data folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIMNER_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.delenv("LIMNER_RUNTIME", raising=False)
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LIMNER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def data():
    """The folder of public datasets that CONTRIBUTING.md describes."""
    if not os.environ.get("LIMNER_DATA"):
        pytest.skip("LIMNER_DATA is not set")
    return Path(os.environ["LIMNER_DATA"])


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """(folder, caption by file) of a sidecar folder."""
    return write_colour_images(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    return write_moving_clips(tmp_path_factory.mktemp("clips"))


@pytest.fixture(scope="session")
def image_model(images, tmp_path_factory):
    return limner.train("mfeam-smoke", images[0], tmp_path_factory.mktemp("mfeam")).model


@pytest.fixture(scope="session")
def video_model(clips, tmp_path_factory):
    return limner.train("uat-smoke", clips[0], tmp_path_factory.mktemp("uat")).model


@pytest.fixture
def scripted_ciders(monkeypatch):
    """Call it with the validation scores to come, the student's and the teacher's in turn."""
    from limner.training.validation import ValidationScores, Validator

    def script(*scores):
        coming, tables = iter(scores), []

        def evaluate(_, networks):
            tables.extend(
                each.vocabulary.table.detach().cpu().clone() for each in networks.by_role().values()
            )
            return {role: ValidationScores(float(next(coming)), {}, 0.0) for role in networks.by_role()}

        monkeypatch.setattr(Validator, "evaluate", evaluate)
        return tables

    return script


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log text that is not valid Unicode, which a worker could not send to the main process."""
    report = yield
    report.sections = [(name, text.encode(errors="replace").decode()) for name, text in report.sections]
    return report


@pytest.fixture
def crashing_decoder(tmp_path_factory, monkeypatch):
    """Helper processes die of a segmentation fault when they open a file whose name starts with "crash"."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(
        """import os, resource, signal, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def crash(event, arguments):
    if event == "open" and os.path.basename(str(arguments[0])).startswith("crash"):
        os.kill(os.getpid(), signal.SIGSEGV)
sys.addaudithook(crash)
"""
    )
    monkeypatch.syspath_prepend(folder)
    stop_helpers()
    yield
    stop_helpers()
