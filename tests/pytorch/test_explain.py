import json
import shutil

import numpy as np
import pytest
import torch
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
        assert np.all(word.frame_regions.sum(axis=(1, 2)) <= word.frames + 1e-6)
    assert not np.allclose(explanation.words[0].frames, explanation.words[-1].frames)
    write_explanation(explanation, tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").info["Description"] == caption


@pytest.mark.parametrize(("residual", "shares"), [(False, [1, 0]), (True, [0.75, 0.25])])
def test_the_residual_shares_half_among_the_steps(
    video_model, clips, tmp_path, monkeypatch, residual, shares
):
    folder = shutil.copytree(video_model, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["model"]["channel_residual"] = residual
    (folder / "config.json").write_text(json.dumps(config))

    def look_at_the_first(seen, module, inputs, named):
        def record(weights, _visible):
            seen.append(weights := weights * 0 + (torch.arange(weights.shape[-1]) == 0))
            return weights

        return inputs, named | {"reweight": record}

    monkeypatch.setattr("limner.pytorch.explain._record_attention", look_at_the_first)
    [word] = limner.load(folder, runtime="torch").explain(next(iter(clips[1])), text="red").words
    assert word.steps == pytest.approx(shares)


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
