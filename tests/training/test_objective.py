import math

import numpy as np
import pytest
import torch

from builders import WIDTHS, random_features, tiny_mfeam
from limner.config import END, START, Decoding, ModelConfig
from limner.networks.pretrained import describe_backbone
from limner.store.tokenizer import CaptionTokenizer
from limner.training.copying import CopyTrainer
from limner.training.learner import learning_rate
from limner.training.networks import Networks
from limner.training.processes import start_processes
from limner.training.samples import Sample
from limner.training.settings import DataSettings, Recipe, TrainSettings
from limner.training.stages import (
    Batch,
    BatchSampler,
    CrossEntropy,
    SelfCritical,
    TrainingContext,
    distillation_loss,
)

CAPTIONS = ["a dog runs with a ball", "two cats", "some birds fly"]
TOKENIZER = CaptionTokenizer.learn(CAPTIONS * 2, 400)
SAMPLES = [Sample(None, "", "image", (caption,), 0) for caption in CAPTIONS]


def context_for(recipe, processes):
    return TrainingContext(recipe, TOKENIZER, None, processes, CopyTrainer(recipe, TOKENIZER, None))


def networks_with(dropout=0.0, self_critical=None, feature_noise=0.0, **teacher):
    model = tiny_mfeam(dropout=dropout, feature_noise=feature_noise).config
    backbone = describe_backbone("tiny-random")
    config = ModelConfig(
        model=model, backbone=backbone, feature_widths=WIDTHS, vocabulary=len(TOKENIZER), decoding=Decoding()
    )
    tables = {"teacher": teacher, "self_critical": self_critical or {}, "train": {"device": "cpu"}}
    return Networks(config, Recipe(backbone={"name": "tiny-random"}, model=model, **tables), None, None)


def stage_for(networks, kind):
    with start_processes(networks.recipe) as processes:
        first = CrossEntropy(context := context_for(networks.recipe, processes), SAMPLES)
        return SelfCritical(context, SAMPLES, first) if kind is SelfCritical else first


def batch_of(networks, examples):
    features = random_features(networks.student, len(SAMPLES))
    return Batch(np.array(examples), {name: values[examples] for name, values in features.items()}, 0, 1.0)


def loss_of(networks, examples=(0, 1)):
    return stage_for(networks, CrossEntropy).compute_loss(batch_of(networks, list(examples)), networks)[
        "loss"
    ]


@pytest.mark.parametrize("noise", [False, True])
def test_the_teacher_gets_feature_noise_only_if_asked_and_only_in_training(noise):
    networks = networks_with(feature_noise=1.0, mode="average", noise=noise)
    features, tokens = random_features(networks.student, 1), torch.tensor([[1, 5, 6]])

    def varies():
        return not torch.equal(networks.teacher(features, tokens), networks.teacher(features, tokens))

    assert varies() == noise
    networks.eval()
    assert not varies()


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
    networks.update_teacher(step)
    assert networks.teacher.vocabulary.bias.tolist() == pytest.approx(
        [decay * 2 + (1 - decay) * 12] * len(TOKENIZER)
    )


def test_an_independent_teacher_learns_by_itself_and_is_not_averaged():
    networks = networks_with(mode="independent")
    before = networks.teacher.vocabulary.table.clone()
    loss_of(networks).backward()
    networks.update_teacher(1)
    assert networks.teacher.vocabulary.table.grad.any()
    assert torch.equal(networks.teacher.vocabulary.table, before)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("probabilities", 2 * 0.25**2),
        ("logits", math.log(3) ** 2 / 2),
        ("divergence", (math.log(0.5 / 0.75) + math.log(0.5 / 0.25)) / 2),
    ],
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
    long, short = (loss_of(networks_with(mode="average", weight=100), [each]).item() for each in (0, 1))
    assert once == pytest.approx((7 * long + 3 * short) / 10)  # tokens, with the end


def test_the_reward_counts_the_end_so_that_a_caption_cut_short_earns_less():
    stage = stage_for(networks_with(), SelfCritical)
    [whole] = TOKENIZER.encode(CAPTIONS[:1])
    [[ended, unended, cut]] = stage.rewards([[*whole, END], whole, [*whole[:-1], END]], np.array([0]))
    assert ended == pytest.approx(10)
    assert ended > unended > cut > 0


def test_the_reward_weighs_words_within_a_style_and_a_weight_of_0_leaves_a_source_out():
    captions = {0: ["two cats", "some birds"], 1: ["a dog runs", "a dog"], 2: ["a ball"]}
    samples = [Sample(None, "", "image", (text,), source) for source in captions for text in captions[source]]

    def rewards(styles):
        recipe = networks_with(self_critical={"weights": [1, 1, 0]}).recipe
        recipe = recipe.model_copy(update={"data": DataSettings(styles=styles)})
        with start_processes(recipe) as processes:
            context = context_for(recipe, processes)
            stage = SelfCritical(context, samples, CrossEntropy(context, samples))
        assert sorted(stage.sampler.at(0)) == [0, 1, 2, 3]
        return stage.rewards(TOKENIZER.encode(["a dog", "some birds"]), np.array([2, 1]))[:, 0]

    together, apart = rewards([]), rewards(["zoo", "dogs", "toys"])
    assert together.all()
    assert (apart > 0).tolist() == [False, True]  # among dogs, "a dog" tells nothing


@pytest.mark.parametrize(("baseline", "advantages"), [("mean", [2, -2]), ("greedy", [4, 0])])
def test_the_self_critical_loss_is_equation_15(monkeypatch, baseline, advantages):
    networks = networks_with(self_critical={"beam": 2, "baseline": baseline})
    stage, batch, beams = stage_for(networks, SelfCritical), batch_of(networks, [0]), [(7, 8, END), (9, END)]
    monkeypatch.setattr(stage, "_captions", lambda _network, _memory, _starts, count: beams[-count:])
    monkeypatch.setattr(
        stage, "rewards", lambda captions, *_: np.array([[{7: 5.0, 9: 1.0}[each[0]] for each in captions]])
    )
    expected = 0
    for beam, advantage in zip(beams, advantages, strict=True):
        scores = networks.student(batch.inputs, torch.tensor([[START, *beam[:-1]]]))[0].log_softmax(dim=-1)
        expected -= advantage * sum(scores[place, token].item() for place, token in enumerate(beam)) / 2
    measured = stage.compute_loss(batch, networks)
    assert (measured["loss"].item(), measured["reward"].item()) == pytest.approx((expected, 300), rel=1e-4)


def test_an_epoch_shows_each_source_by_its_weight():
    sources = np.repeat([0, 1, 2], 100)
    sampler = BatchSampler(sources, np.arange(300) % 7, (1, 2, 0.25), size=16, seed=0)
    first, second = (
        np.bincount(np.concatenate([sampler.at(epoch * 21 + step) for step in range(21)]), minlength=300)
        for epoch in (0, 1)
    )
    assert sampler.steps_per_epoch == 21
    assert (set(first[:100]), set(first[100:200]), first[200:].sum(), first[200:].max()) == ({1}, {2}, 25, 1)
    assert (first[200:] != second[200:]).any()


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
