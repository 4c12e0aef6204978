"""--detail, with the smaller SmolVLM in place of the default model."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import snapshot_download

import limner
from builders import EXAMPLES, draw_chart
from limner import CaptionJob, CaptionOptions, ModelError, UsageError
from limner.drafts import Draft
from limner.english.phrases import split_parts
from limner.english.sentences import whole_sentences
from limner.media.reader import read_media
from limner.pytorch.int8 import Int8Linear
from limner.review.sentences import SentenceCheck
from limner.store.model_folder import HUB_MODELS

PHOTO = EXAMPLES / "photo.jpg"


@pytest.fixture(scope="module")
def captioner():
    return limner.load()


@pytest.fixture(scope="module")
def check_of(captioner):
    """Gives the check of the example's cat, as if `text` had been read in it."""
    [seen] = captioner.models.image.observe([captioner.embed(PHOTO)])
    return lambda text="", is_scene=True: SentenceCheck(seen.evidence, seen.is_likely, text, is_scene)


@pytest.fixture(scope="module")
def smolvlm2(tmp_path_factory):
    """SmolVLM's weights, described as SmolVLM2's are. That model's own processor needs torchvision."""
    limner.fetch("smolvlm")
    folder = tmp_path_factory.mktemp("smolvlm2")
    patterns = ["*.json", "model.safetensors"]
    for file in Path(snapshot_download(HUB_MODELS["smolvlm"], allow_patterns=patterns)).glob("*.*"):
        if file.name.endswith("config.json"):
            text = file.read_text().replace("Idefics3", "SmolVLM").replace("idefics3", "smolvlm")
            (folder / file.name).write_text(text)
        else:
            (folder / file.name).symlink_to(file)
    return folder


def test_a_batch_is_described_in_whole_sentences(captioner, smolvlm2, tmp_path):
    sources = [PHOTO, tmp_path / "missing.png", draw_chart(tmp_path / "chart.png"), EXAMPLES / "clip.mp4"]
    photo, missing, chart, clip = captioner.caption_many(sources, detail_model=smolvlm2, errors="yield")
    assert "cat" in photo.text
    assert len(photo.text) > len(captioner.caption(PHOTO).text)
    assert (photo.model, photo.support) == (str(smolvlm2), None)
    assert chart.text.startswith('A bar chart titled "Rainfall in Oslo". ')
    assert 'Its axes are labelled "Month" and "Millimetres".' in chart.text
    for text in (photo.text, chart.text):
        assert " ".join(whole_sentences(text)) == text
        assert len(whole_sentences(text)) <= 3
        assert "image shows" not in text
    assert (missing.cause, clip.model) == ("no such file", "uat")


def test_only_doubtful_pictures_reach_the_model_and_its_failure_is_one_line(captioner, smolvlm2, tmp_path):
    shutil.copy(smolvlm2 / "config.json", tmp_path)
    short = captioner.caption(PHOTO)
    assert captioner.caption(PHOTO, detail_model=tmp_path, detail_below=short.support - 0.01) == short
    with pytest.raises(ModelError, match=r"^[^\n]*does not load[^\n]*$"):
        captioner.caption(PHOTO, detail_model=tmp_path, detail_below=min(1, short.support + 0.01))


def test_a_model_that_needs_a_missing_package_gets_one_line(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise ImportError("\nIts processor requires the Torchvision library.\nInstall it.")

    monkeypatch.setattr("transformers.AutoProcessor.from_pretrained", fail)
    (tmp_path / "config.json").write_text(json.dumps({"vision_config": {}}))
    with pytest.raises(ModelError, match=r"does not load.*Torchvision library\.\)$"):
        limner.load(tmp_path).caption(PHOTO)


def test_impossible_calls_are_refused(image_model):
    with pytest.raises(UsageError, match="leave out --min-words"):
        CaptionOptions(detail=True, min_words=25)
    with pytest.raises(UsageError, match="from 0 to 1"):
        CaptionOptions(detail_below=70)
    with pytest.raises(UsageError, match="use --detail-below"):
        CaptionJob(PHOTO, options=CaptionOptions(detail=True), min_support=0.5).run()
    with pytest.raises(UsageError, match="needs a model with a check"):
        limner.load(image_model).caption(PHOTO, detail=True)


@pytest.mark.parametrize(
    ("sentence", "kept"),
    [
        ("The cat has green eyes.", "The cat has green eyes."),
        ("The cat is beside a motorcycle.", None),
        ("The cat is resting, while a train passes.", "The cat is resting."),
        ("The cat is awake, suggesting hunger.", "The cat is awake."),
        ('The cat is called "Tom".', 'The cat is called "Tom".'),
        ('The cat is called "Tommy".', None),
        ("The cat is in Paris.", None),
        ("The cat is 12.", None),
    ],
)
def test_a_scenes_sentences_need_the_picture_or_its_text(check_of, sentence, kept):
    assert check_of("TOM").kept(sentence) == kept


@pytest.mark.parametrize(
    ("sentence", "is_kept"),
    [
        ("It shows the rainfall in Oslo for each month.", True),
        ("It shows the rainfall in 2019.", False),
        ("It shows the rainfall in 2015.", True),
        ("July has the highest rainfall.", False),
        ("There are three months.", False),
    ],
)
def test_a_charts_sentences_may_only_say_what_was_read(check_of, sentence, is_kept):
    check = check_of("Rainfall in Oslo, 2015\nMay June July\nMonth", is_scene=False)
    assert check.kept(sentence) == (sentence if is_kept else None)


def test_an_unfinished_sentence_is_dropped():
    text = 'A sign says "Stop. Go!" in red. It is 2.5 m tall. It says "Wait." The pole is'
    assert whole_sentences(text) == [
        'A sign says "Stop. Go!" in red.',
        "It is 2.5 m tall.",
        'It says "Wait."',
    ]


def test_people_are_spoken_of_as_in_a_short_caption(captioner, monkeypatch):
    answer = "an elderly blind man with a camera. He is dark-skinned. The camera is man-made."
    model = SimpleNamespace(name="any", continue_answers=lambda *_: [Draft(split_parts(answer), 0.5)])
    monkeypatch.setattr("limner.pipeline.detail_model", lambda *_: model)
    [frame] = read_media(EXAMPLES / "clip.mp4").frames
    assert captioner.caption(frame, detail=True).text == "A person with a camera. The camera is man-made."
    assert captioner.caption(frame, detail=True, gender=True).text.startswith("A man with a camera.")


def test_one_large_token_costs_the_others_no_precision():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 32, bias=False), torch.randn(2, 3, 64)
    inputs[0, 0] *= 1000
    errors = (Int8Linear(linear)(inputs) - linear(inputs)).norm(dim=-1) / linear(inputs).norm(dim=-1)
    assert errors.max() < 0.02
