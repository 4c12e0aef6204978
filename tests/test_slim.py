"""What holds without PyTorch. `.ci/slim` tries the real install."""

import re
import tomllib
from pathlib import Path

import pytest

from builders import EXAMPLES, run_limner, run_slim

ROOT = Path(__file__).parent.parent
PHOTO = EXAMPLES / "photo.jpg"


def test_the_two_distributions_differ_only_in_pytorchs_family_and_the_towns():
    full, slim = (
        tomllib.loads((ROOT / each / "pyproject.toml").read_text())["project"] for each in (".", "slim")
    )
    family = slim["optional-dependencies"].pop("torch")
    assert [re.match(r"\w+", each)[0] for each in family] == ["accelerate", "torch", "transformers"]
    towns = slim["optional-dependencies"]["places"]
    assert sorted(slim["dependencies"] + family + towns) == sorted(full["dependencies"])
    del full["optional-dependencies"]["dev"]
    for key in ("optional-dependencies", "requires-python", "scripts", "license"):
        assert slim[key] == full[key]


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "mfeam-smoke", "--data", ".", "--out", "run"),
        ("explain", PHOTO, "--output", "why.png"),
        ("caption", PHOTO, "--runtime", "torch"),
        ("caption", PHOTO, "--device", "cuda"),
        ("caption", PHOTO, "--precision", "bf16"),
        ("caption", PHOTO, "--model", "smolvlm"),
        ("caption", PHOTO, "--detail"),
        ("caption", PHOTO, "--model", ROOT / "tests/promises/version-1/mfeam-run"),
    ],
)
def test_what_needs_pytorch_says_so_in_one_line(arguments, tmp_path, monkeypatch, empty_cache):
    monkeypatch.chdir(tmp_path)
    done = run_slim(*arguments)
    [line] = [each for each in done.stderr.splitlines() if not each.startswith("Preparing")]
    assert done.returncode == 1
    assert re.fullmatch(r'error: .* needs PyTorch: pip install "limner\S*\[torch\]"', line)


def test_after_fetch_every_quality_works_with_no_network():
    assert run_limner("fetch", "--text").returncode == 0
    for quality in ("fast", "default", "best"):
        assert "cat" in run_slim("caption", PHOTO, "--quality", quality).stdout
