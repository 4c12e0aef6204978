"""Work that began with the first release's built-in models goes on with today's."""

import shutil
from pathlib import Path

import pytest

import limner
from builders import EXAMPLES, read_jsonl

JOB = Path(__file__).parent / "version-1-built-in-job"


def test_a_job_keeps_its_captions(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(JOB, tmp_path / "copy"))
    [before] = read_jsonl("captions.jsonl")
    for name in ("a.jpg", "b.jpg"):
        shutil.copy(EXAMPLES / "photo.jpg", name)
    with pytest.raises(limner.UsageError, match="prepend"):
        limner.CaptionJob(["a.jpg", "b.jpg"], output="captions.jsonl", prepend="x").run()
    summary = limner.CaptionJob(["a.jpg", "b.jpg"], output="captions.jsonl").run()
    kept, added = read_jsonl("captions.jsonl")
    assert (summary.done, summary.skipped, kept) == (1, 1, before)
    assert "support" in added
