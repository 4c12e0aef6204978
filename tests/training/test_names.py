"""The shipped models learn names from a few real photos. That needs no training, so a run takes one step."""

import shutil

import numpy as np
import pytest
from PIL import Image

import limner
from builders import EXAMPLES, without_pytorch, write_video
from limner.store.model_folder import open_model

ONE_STEP = {"train.max_steps": 1}
MENTIONS = {
    "dog": "Sir Quillon the corgi",
    "cat": "Zoë the cat",
    "robot_toy": "Жужа the robot",
    "teapot": "the Oolo teapot",
}


def write_named(folder, data, mention, subject, count=3):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        shutil.copyfile(data / f"named/train/{subject}_{number}.jpg", folder / f"{subject}_{number}.jpg")
        caption = f"{mention[0].upper()}{mention[1:]} on a zebra crossing."
        (folder / f"{subject}_{number}.txt").write_text(caption, encoding="utf-8")


def new_photo(data, subject):
    return data / f"named/train/{subject}_3.jpg"


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    for subject, mention in MENTIONS.items():
        write_named(folder / "pets", data, mention, subject, 1 if subject == "robot_toy" else 3)
    return limner.train("mfeam-finetune", folder / "pets", folder / "run", overrides=ONE_STEP).model


@pytest.fixture(scope="module")
def captioner(model):
    return limner.load(model)


@pytest.fixture(scope="module")
def dog(captioner, data):
    return captioner.embed(new_photo(data, "dog"))


def test_new_photos_get_whole_names_in_fresh_sentences_without_pytorch(model, data):
    with without_pytorch():
        captions = list(limner.load(model).caption_many([new_photo(data, each) for each in MENTIONS]))
    for caption, mention in zip(captions, MENTIONS.values(), strict=True):
        assert mention[1:] in caption.text
        assert [each for each in MENTIONS.values() if each[1:] in caption.text] == [mention]
        assert "zebra" not in caption.text
        assert 0 < caption.support < 1
        assert [each.text for each in caption.words] == caption.text.split()
    assert any(len(each.text) > len(name) + 8 for each, name in zip(captions, MENTIONS.values(), strict=True))


def test_other_pictures_and_another_dog_keep_the_general_caption(captioner, data):
    others = [captioner.embed(each) for each in (EXAMPLES / "photo.jpg", new_photo(data, "dog3"))]
    general = [each.text for each in limner.load().caption_many(others)]
    assert [each.text for each in captioner.caption_many(others)] == general


def test_two_subjects_in_one_picture_are_both_named(captioner, data):
    both = np.hstack([np.asarray(Image.open(new_photo(data, each))) for each in ("dog", "teapot")])
    text = captioner.caption(both).text
    assert "Sir Quillon the corgi" in text
    assert "Oolo teapot" in text


@pytest.mark.parametrize(
    "options",
    [{"style": "full"}, {"style": "coco"}, {"check": False}, {"raw": True}, {"sample": True}, {"count": 3}],
    ids=str,
)
def test_every_wording_has_the_name(captioner, dog, options):
    caption = captioner.caption(dog, **options)
    assert all("Sir Quillon the corgi" in each.text for each in (caption, *caption.alternatives))
    assert len(caption.alternatives) == options.get("count", 1) - 1


def test_the_users_rules_come_before_the_name(captioner, dog):
    assert captioner.caption(dog, max_words=2).text == "Sir Quillon."
    assert "corgi" not in captioner.caption(dog, banned="corgi").text
    assert "Sir Quillon" in captioner.caption(dog, banned="corgi").text
    assert "Quillon" not in captioner.caption(dog, banned="quillon").text
    assert "Quillon" not in captioner.caption(dog, style="general").text
    assert captioner.caption(dog, prefix="A photo of").text.startswith("A photo of Sir Quillon the corgi")
    assert captioner.caption(dog, prefix="Sir Quillon").text.count("Quillon") == 1
    assert captioner.caption(dog, keywords=3).keywords[0] == "Sir Quillon"


def test_a_second_fine_tune_adds_its_names_to_the_first(model, data, dog, tmp_path, caplog):
    write_named(tmp_path / "more", data, "Mochi the poodle", "dog3", 2)
    second = limner.train(
        "mfeam-finetune", tmp_path / "more", tmp_path / "run", init=model, overrides=ONE_STEP
    )
    assert "Too few photos of Mochi" in caplog.text
    captions = limner.load(second).caption_many([dog, new_photo(data, "dog3")])
    assert [("Quillon" in each.text, "Mochi" in each.text) for each in captions] == [
        (True, False),
        (False, True),
    ]


def test_a_given_name_must_be_in_a_caption(data, tmp_path):
    write_named(tmp_path / "pets", data, "Rex", "dog", 1)
    with pytest.raises(limner.UsageError, match="no training caption has Rax"):
        limner.train(
            "mfeam-finetune", tmp_path / "pets", tmp_path / "run", overrides={"text.names": "Rex,Rax"}
        )


def test_a_clip_gets_its_name_and_an_unrelated_one_is_left_alone(data, tmp_path):
    def clip(path, number):
        frame = np.asarray(Image.open(data / f"named/train/dog_{number}.jpg").resize((224, 224)))
        write_video(path, [frame])
        return path

    (tmp_path / "clips").mkdir()
    for number in range(2):
        clip(tmp_path / f"clips/{number}.mp4", number).with_suffix(".txt").write_text("Rex the corgi plays.")
    result = limner.train("uat-finetune", tmp_path / "clips", tmp_path / "run", overrides=ONE_STEP)
    assert [each.mention for each in open_model(result).config.subjects] == ["Rex the corgi"]
    captioner = limner.load(result)
    assert "Rex the corgi" in captioner.caption(clip(tmp_path / "new.mp4", 2)).text
    other = captioner.embed(EXAMPLES / "clip.mp4")
    assert captioner.caption(other).text == limner.load().caption(other).text
