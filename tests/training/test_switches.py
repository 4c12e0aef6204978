"""Every switch of the two papers, and every other key that claims to change the training, does."""

from itertools import combinations

import numpy as np
import pytest

import limner
from builders import trained_weights
from limner.training.run_folder import RunLog

BASE = {
    "train.max_steps": 3,
    "train.warmup_steps": 1,
    "train.device": "cpu",
    "decoding.beam": 1,
    "decoding.max_tokens": 4,
}
# At the paper's weight, three steps of a teacher move the student no more than rounding does.
STRONG_TEACHER = {"teacher.distillation": "logits", "teacher.weight": 10}
SECOND_STAGE = {"train.max_steps": 25, "self_critical.max_steps": 2, "self_critical.learning_rate": 1e-3}
SECOND_STAGE |= STRONG_TEACHER | {"self_critical.teacher_weight": 1}
# group -> (recipe, its keys, the changes to try one by one)
SWITCHES = {
    "mfeam": (
        "mfeam-smoke",
        STRONG_TEACHER,
        [
            *("model.features=grid", "model.grouped=false", "model.self_enhanced=false", "model.gamma=0.5"),
            *("model.sliding_window=0", "model.sliding_window=0.5", "model.enhance_student=true"),
            *("model.standardize=false", "model.feature_noise=1", "model.dropout=0.2"),
            *("teacher.mode=none", "teacher.mode=independent", "teacher.distillation=probabilities"),
            *("teacher.weight=0", "teacher.decay=0.05", "teacher.ramp=false"),
            *("train.label_smoothing=0.1", "train.weight_decay=0.1", "train.clip_norm=0.01", "train.seed=1"),
            *("train.schedule=constant", "train.schedule=transformer", "train.precision=bf16"),
        ],
    ),
    "uat": (
        "uat-smoke",
        {},
        [
            *("model.gate=false", "model.shared_layers=false", "model.channel_attention=false"),
            *("model.step_encoding=sinusoids", "model.layers=3", "model.frames=2", "backbone.frozen=false"),
            "model.channel_residual=true",
        ],
    ),
    "self-critical": (
        "mfeam-smoke",
        SECOND_STAGE,
        [
            *("self_critical.baseline=greedy", "self_critical.beam=3", "self_critical.teacher_weight=0"),
            *("self_critical.learning_rate=1e-4", "self_critical.batch_size=2"),
        ],
    ),
}


@pytest.mark.parametrize("group", SWITCHES)
def test_each_switch_gives_the_student_other_weights(tmp_path, images, clips, monkeypatch, group):
    monkeypatch.setattr(RunLog, "draw", lambda _: None)  # it would take most of the time
    recipe, keys, changes = SWITCHES[group]
    tables = {}
    for change in ["train.seed=0", *changes]:
        data, overrides = clips[0] if group == "uat" else images[0], BASE | keys | dict([change.split("=")])
        limner.train(recipe, data, tmp_path / change, overrides=overrides)
        tables[change] = trained_weights(tmp_path / change)["student.vocabulary.table"]
    # Rounding alone moves these weights by about 1e-8 on average.
    gaps = {pair: np.abs(tables[pair[0]] - tables[pair[1]]).mean() for pair in combinations(tables, 2)}
    alike = [pair for pair, gap in gaps.items() if gap < 2e-6]
    assert alike == ([("teacher.mode=none", "teacher.weight=0")] if group == "mfeam" else [])
