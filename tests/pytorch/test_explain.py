import numpy as np
import pytest
from PIL import Image

import limner
from builders import run_limner
from limner.reports.explanation import write_explanation


def test_a_videos_words_rest_on_frames_and_steps(video_model, clips, tmp_path):
    path, caption = next(iter(clips[1].items()))
    explanation = limner.load(video_model).explain(path)
    assert [each.word for each in explanation.words] == caption.split()
    assert len(explanation.pictures) == 4
    for word in explanation.words:
        assert (word.regions, word.frames.shape, word.steps.shape) == (None, (4,), (2,))
        assert (word.frames.sum(), word.steps.sum()) == pytest.approx((1, 1))
    assert not np.allclose(explanation.words[0].frames, explanation.words[-1].frames)
    write_explanation(explanation, tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").info["Description"] == caption


def test_the_command_draws_and_replaces_only_its_own_pictures(image_model, images, tmp_path):
    red, output = images[0] / "train/red.png", tmp_path / "why.png"
    Image.new("RGB", (3, 3)).save(output)
    for taken in (output, red):
        assert run_limner("explain", red, "--model", image_model, "--output", taken).returncode == 2
    assert Image.open(output).size == (3, 3)
    write_explanation(limner.load(image_model).explain(images[0] / "train/blue.png"), output)
    done = run_limner("explain", red, "--model", image_model, "--output", output)
    assert (done.returncode, done.stdout) == (0, "a red square\n")
    assert Image.open(output).info["Description"] == "a red square"
