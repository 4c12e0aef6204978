"""No other test runs the scripts and the benchmarks, so a name that moves would break them unnoticed."""

import subprocess
import sys
from pathlib import Path

import pytest

IMPORT_EACH = """
import importlib, pathlib
for path in sorted(pathlib.Path().glob("*.py")):
    try:
        importlib.import_module(path.stem)
    except ModuleNotFoundError as error:
        if error.name not in ("nncf", "wordfreq"):  # No extra installs these.
            raise
"""


@pytest.mark.parametrize("name", ["scripts", "benchmarks"])
def test_each_can_be_imported(name):
    folder = Path(__file__).parent.parent / name
    done = subprocess.run([sys.executable, "-c", IMPORT_EACH], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
