"""With the real SmolVLM, which is downloaded on first use."""

import json
import shutil

import pytest

import limner
from builders import EXAMPLES
from limner import CaptionJob, CaptionOptions, ModelError, UsageError
from limner.datasets import read_dataset
from limner.english.wording import split_words
from limner.media.reader import read_media

PHOTO = EXAMPLES / "photo.jpg"


@pytest.fixture(scope="module")
def smolvlm():
    return limner.load("smolvlm")


def test_its_labels_are_valid_training_data(tmp_path):
    for name in ("photo.jpg", "clip.mp4"):
        shutil.copy(EXAMPLES / name, tmp_path)
    options = CaptionOptions(prompt="Describe this video in one short sentence.", max_words=14)
    CaptionJob(tmp_path, model="smolvlm", output=tmp_path / "labels.jsonl", options=options).run()
    clip, photo = read_dataset(tmp_path / "labels.jsonl").items
    assert (clip.path.name, photo.path.name) == ("clip.mp4", "photo.jpg")
    assert "cat" in photo.captions[0]
    assert "man" in clip.captions[0] or "person" in clip.captions[0]


def test_it_follows_a_prompt_and_the_rules_for_words(smolvlm):
    asked = smolvlm.caption(PHOTO, CaptionOptions(prompt="Is this an animal? Answer yes or no.", max_words=3))
    assert asked.text.lower().startswith("yes")
    assert 0 < asked.confidence <= 1
    steered = smolvlm.caption(
        PHOTO, CaptionOptions(prefix="A close-up of a", banned="cat", max_words=8, count=2)
    )
    for text in (steered.text, steered.alternatives[0].text):
        assert text.startswith("A close-up of a ")
        assert "cat" not in text.rstrip(".").split()


def test_it_speaks_of_people_as_every_writer_does(smolvlm):
    [frame] = read_media(EXAMPLES / "clip.mp4").frames
    as_written = smolvlm.caption(frame, check=False).text
    assert "man" in split_words(as_written)
    assert smolvlm.caption(frame).text == as_written.replace("Man", "Person").replace("man", "person")


def test_what_it_cannot_do_is_refused(smolvlm, tmp_path):
    with pytest.raises(UsageError, match="cannot be explained"):
        smolvlm.explain(PHOTO)
    with pytest.raises(UsageError, match="needs a model that Limner trained"):
        limner.export("smolvlm", tmp_path)
    with pytest.raises(UsageError, match="takes no prompt"):
        limner.load().caption(PHOTO, CaptionOptions(prompt="Why?"))


def test_a_repositorys_own_code_is_never_run(tmp_path):
    classes = dict.fromkeys(["AutoConfig", "AutoProcessor", "AutoModelForImageTextToText"], "own.Thing")
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "own", "vision_config": {}, "auto_map": classes})
    )
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="does not load"):
        limner.load(tmp_path).caption(PHOTO)
    assert not (tmp_path / "ran").exists()
