import sys

import pytest

from oversized import run_in_2_gb, write_oversized


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_an_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    for variable, arguments in write_oversized(tmp_path).items():
        done = run_in_2_gb(arguments)
        [line] = done.stderr.splitlines()
        assert (done.returncode, done.stdout) == (1, "")
        assert "past the limit of" in line
        assert line.endswith(f"set {variable} to raise it")
