"""What Limner does around the SPICE jar. A script stands in for Java, so SPICE itself is not run."""

import json
import sys

import pytest

import limner
from limner import LimnerError, UsageError

RESULTS = {"a; rm -rf $HOME": 'A "dog"\n||| café', "b": "a cat"}
REFERENCES = {"a; rm -rf $HOME": ["A dog.", "-out x"], "b": ["cats"]}


@pytest.fixture
def install_java(tmp_path, monkeypatch):
    def install(body="", version="11.0.2", corenlp=True):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin/java").write_text(
            f"#!{sys.executable}\nimport json, shutil, sys, time\n"
            f"if '-version' in sys.argv: print('java version \"{version}\"', file=sys.stderr); sys.exit()\n"
            "source, target = sys.argv[sys.argv.index('-out') - 1], sys.argv[sys.argv.index('-out') + 1]\n"
            f"shutil.copy(source, {str(tmp_path / 'input.json')!r})\n{body}\n"
        )
        (tmp_path / "bin/java").chmod(0o755)
        for name in ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar") * corenlp:
            (tmp_path / name).touch()

    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("LIMNER_CORENLP", str(tmp_path))
    return install


def writes(scores):
    entries = [{"image_id": key, "scores": {"All": {"f": value}}} for key, value in scores.items()]
    return f"json.dump({entries!r}, open(target, 'w'))"


@pytest.mark.parametrize("version", ["1.8.0_402", "14"])
def test_the_input_is_tokenised_text_and_the_output_is_matched_by_id(install_java, tmp_path, version):
    install_java(writes({1: 0.5, 0: 0.1}), version)
    scores = limner.score(RESULTS, REFERENCES, "spice")
    assert (scores["spice"], scores.per_item()["b"]) == (pytest.approx(30), {"spice": 50})
    assert json.loads((tmp_path / "input.json").read_text(encoding="ascii")) == [
        {"image_id": 0, "test": "a dog | | | café", "refs": ["a dog", "out x"]},
        {"image_id": 1, "test": "a cat", "refs": ["cats"]},
    ]


def test_all_that_is_missing_is_named_at_once(install_java, monkeypatch):
    with pytest.raises(UsageError, match=r"Java 8 to 14 \(none found.* and CoreNLP 3\.6\.0 .*LIMNER_CORENLP"):
        limner.score(RESULTS, REFERENCES, "spice")
    install_java(version="17.0.1")
    with pytest.raises(UsageError, match=r"needs Java 8 to 14 \(found 17[^)]*\)$"):
        limner.score(RESULTS, REFERENCES, "spice")
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    with pytest.raises(UsageError, match=r"\[spice\]"):
        limner.score(RESULTS, REFERENCES, "spice")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("time.sleep(600)", "did not finish in 3 s; set LIMNER_SPICE_SECONDS"),
        ("print('java.lang.OutOfMemoryError\\n at x'); sys.exit(1)", "failed: java.lang.OutOfMemoryError$"),
        ("open(target, 'w').write('[{')", "output cannot be read"),
        (writes({0: 0.1}), "no score for 1 of 2"),
    ],
)
def test_a_failure_is_an_error_and_never_a_score(install_java, monkeypatch, body, message):
    install_java(body)
    if "sleep" in body:
        monkeypatch.setenv("LIMNER_SPICE_SECONDS", "3")
    with pytest.raises(LimnerError, match=message):
        limner.score(RESULTS, REFERENCES, "spice")
