import math

import pytest
import torch

from builders import WIDTHS, random_features, random_tokens, tiny_mfeam
from limner.config import PAD, Decoding, ModelConfig
from limner.runtimes.backbones import describe_backbone
from limner.training.batches import Batch
from limner.training.networks import Networks, distillation_loss
from limner.training.optimizer import learning_rate
from limner.training.settings import TeacherSettings, TrainSettings


def networks_with(dropout=0.0, **teacher):
    model, backbone = tiny_mfeam(dropout=dropout).config, describe_backbone("tiny-random")
    config = ModelConfig(
        model=model, backbone=backbone, feature_widths=WIDTHS, vocabulary=11, decoding=Decoding()
    )
    return Networks(config, TeacherSettings(**teacher))


def loss_of(networks, padding=0):
    tokens = torch.nn.functional.pad(random_tokens(2), (0, padding), value=PAD)
    return networks(Batch(random_features(networks.student, 2), tokens[:, :-1], tokens[:, 1:]), 0.0)


def test_the_teacher_starts_as_a_copy_and_has_no_dropout_and_no_gradient():
    networks = networks_with(dropout=0.5, mode="average")
    assert all(map(torch.equal, networks.student.parameters(), networks.teacher.parameters()))
    networks.eval().train()
    assert (networks.student.training, networks.teacher.training) == (True, False)
    loss_of(networks).backward()
    assert all(parameter.grad is None for parameter in networks.teacher.parameters())


@pytest.mark.parametrize(("ramp", "step", "decay"), [(False, 1, 0.9), (True, 1, 0.1), (True, 1000, 0.9)])
def test_weight_averaging_follows_equation_13(ramp, step, decay):
    networks = networks_with(mode="average", decay=0.9, ramp=ramp)
    with torch.no_grad():
        networks.teacher.vocabulary.bias.fill_(2)
        networks.student.vocabulary.bias.fill_(12)
    networks.average(step)
    assert networks.teacher.vocabulary.bias.tolist() == pytest.approx([decay * 2 + (1 - decay) * 12] * 11)


def test_an_independent_teacher_learns_by_itself_and_is_not_averaged():
    networks = networks_with(mode="independent")
    before = networks.teacher.vocabulary.table.clone()
    loss_of(networks).backward()
    networks.average(1)
    assert networks.teacher.vocabulary.table.grad.any()
    assert torch.equal(networks.teacher.vocabulary.table, before)


@pytest.mark.parametrize(
    ("target", "expected"), [("probabilities", 2 * 0.25**2), ("logits", math.log(3) ** 2 / 2)]
)
def test_distillation_by_hand_with_padding_masked(target, expected):
    student = torch.tensor([[[math.log(3), 0.0], [9.0, -9.0]]])  # 3/4 and 1/4, against halves
    loss = distillation_loss(student, torch.zeros(1, 2, 2), torch.tensor([[True, False]]), target)
    assert loss.item() == pytest.approx(expected)


def test_distillation_adds_to_the_loss_by_its_weight_and_padding_adds_nothing():
    plain, once, twice = (
        loss_of(networks_with(mode="average", weight=weight)).item() for weight in (0, 100, 200)
    )
    assert once > plain
    assert twice - plain == pytest.approx(2 * (once - plain), rel=1e-3)
    assert loss_of(networks_with(mode="average", weight=100), padding=3).item() == pytest.approx(once)


@pytest.mark.parametrize("step", [1, 5000, 10_000, 40_000])
def test_the_transformer_schedule_is_the_published_formula(step):
    settings = TrainSettings(
        schedule="transformer", warmup_steps=10_000, learning_rate=(512 * 10_000) ** -0.5
    )
    expected = 512**-0.5 * min(step**-0.5, step * 10_000**-1.5)
    assert learning_rate(settings, step, 100_000) == pytest.approx(expected)


def test_the_cosine_schedule_warms_up_and_falls():
    settings = TrainSettings(warmup_steps=2, learning_rate=1)
    assert [learning_rate(settings, step, 6) for step in (1, 2, 3, 5)] == pytest.approx([0.5, 1, 1, 0.5])
