import math
import shutil

import pytest
from PIL import Image

import limner
from builders import COLOUR_CAPTIONS, log_of, without_pytorch
from limner import UsageError
from limner.store.model_folder import open_model
from limner.store.tokenizer import CaptionTokenizer


@pytest.fixture(scope="module")
def shades(tmp_path_factory):
    """Sixty pictures, all for training, in words that the smoke model has never seen."""
    folder = tmp_path_factory.mktemp("shades") / "train"
    folder.mkdir()
    for number in range(60):
        level, is_red = 255 - number, number % 2
        Image.new("RGB", (8, 8), (level, 0, 0) if is_red else (0, 0, level)).save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text("Vermilion zq7 swatch" if is_red else "Ultramarine swatch")
    return folder.parent


KEYS = {"train.learning_rate": 5e-3, "train.max_steps": 1000, "train.validate_every": 50, "train.patience": 2}
KEYS["data.folds"] = 0  # as for a set that is large enough to spare some items


@pytest.fixture(scope="module")
def result(tmp_path_factory, shades, image_model):
    return limner.train(
        "mfeam-finetune", shades, tmp_path_factory.mktemp("run"), init=image_model, overrides=KEYS
    )


def said_of(captioner, *colours, **options):
    pictures = [Image.new("RGB", (8, 8), colour) for colour in colours]
    return [each.text for each in captioner.caption_many(pictures, **options)]


def test_fine_tuning_holds_items_out_learns_new_words_and_stops_early(result):
    model, captioner = open_model(result), limner.load(result)
    assert captioner.caption(Image.new("RGB", (8, 8), "red")).text == "Vermilion zq7 swatch"
    assert captioner.caption(Image.new("RGB", (8, 8), "blue")).text == "Ultramarine swatch"
    assert len(model.tokenizer.encode(["Ultramarine swatch"])[0]) == 2
    assert [(each["train"], each["val"]) for each in model.config.training["data"]] == [(54, 6)]
    assert log_of(result.model.parent)[0]["step"] == 0
    assert log_of(result.model.parent)[-1]["step"] < 1000


def test_pictures_unlike_the_new_ones_keep_their_captions_unless_a_style_says_otherwise(result):
    captioner = limner.load(result)
    assert said_of(captioner, "lime", "red", "white") == [
        COLOUR_CAPTIONS["lime"],
        "Vermilion zq7 swatch",
        COLOUR_CAPTIONS["white"],
    ]
    assert said_of(captioner, "red", style="general") == [COLOUR_CAPTIONS["red"]]
    assert said_of(captioner, "white", style="own")[0].endswith("swatch")
    for colour, caption in {"lime": COLOUR_CAPTIONS["lime"], "blue": "Ultramarine swatch"}.items():
        words = captioner.explain(Image.new("RGB", (8, 8), colour)).words
        assert [each.word for each in words] == caption.split()


def test_an_export_holds_both_models_and_a_folder_without_one_is_refused(tmp_path, result, empty_cache):
    with without_pytorch():
        exported = limner.export(result, tmp_path / "out", precision="fp32")
        shutil.rmtree(empty_cache)
        assert said_of(limner.load(exported), "lime", "blue") == [
            COLOUR_CAPTIONS["lime"],
            "Ultramarine swatch",
        ]
    assert not empty_cache.exists()
    shutil.rmtree(exported / "general")
    with pytest.raises(limner.ModelError, match="lacks general/config"):
        limner.load(exported)


def test_a_second_fine_tune_keeps_the_first(tmp_path, result):
    (tmp_path / "train").mkdir()
    for level in range(250, 255):
        Image.new("RGB", (8, 8), (0, level, 0)).save(tmp_path / f"train/{level}.png")
        (tmp_path / f"train/{level}.txt").write_text("Chartreuse swatch")
    keys = KEYS | {"train.max_steps": 50}
    second = limner.train("mfeam-finetune", tmp_path, tmp_path / "run", init=result, overrides=keys)
    assert said_of(limner.load(second), "lime", "blue", "black") == [
        "Chartreuse swatch",
        "Ultramarine swatch",
        COLOUR_CAPTIONS["black"],
    ]


def test_without_keep_init_the_new_model_captions_everything(tmp_path, shades, image_model):
    keys = KEYS | {"train.max_steps": 50, "train.keep_init": False}
    result = limner.train("mfeam-finetune", shades, tmp_path, init=image_model, overrides=keys)
    assert said_of(limner.load(result), "white")[0].endswith("swatch")
    assert not (result.model / "general").exists()
    with pytest.raises(UsageError, match="no style 'general'"):
        said_of(limner.load(result), "white", style="general")


def test_a_small_set_trains_whole_for_enough_steps_and_is_scored_in_folds(
    tmp_path, shades, image_model, caplog
):
    data = shutil.copytree(shades / "train", tmp_path / "unsplit")
    keys = {"train.learning_rate": 5e-3, "train.min_steps": 70, "data.folds": 2}
    result = limner.train("mfeam-finetune", data, tmp_path / "run", init=image_model, overrides=keys)
    record = open_model(result).config.training
    assert [(each["train"], each["val"]) for each in record["data"]] == [(60, 0)]
    assert (result.step, record["validation_cider"]) == (70, result.cider)
    assert result.cider > 300
    assert f"{result.cider:.1f}, on held-out folds" in (result.model / "README.md").read_text()
    assert not caplog.text

    written = (result.model / "config.json").stat().st_mtime_ns
    assert limner.train("mfeam-finetune", data, tmp_path / "run", init=image_model, overrides=keys) == result
    assert (result.model / "config.json").stat().st_mtime_ns == written
    limner.evaluate(data, result, metrics="bleu")
    assert "these scores are too high" in caplog.text


def test_a_score_of_the_train_split_is_flagged(images, image_model, caplog):
    limner.evaluate(images[0], image_model, split="train", metrics="bleu")
    assert "trained on the train split" in caplog.text


def test_what_is_only_learned_by_heart_scores_nothing(tmp_path, images, image_model):
    (tmp_path / "data").mkdir()
    words = dict(
        zip(images[1], ["Aurelian", "Brumous", "Cinereous", "Damask", "Eburnean", "Fulvous"], strict=True)
    )
    for path, word in words.items():
        shutil.copyfile(path, tmp_path / "data" / path.name)
        (tmp_path / "data" / path.name).with_suffix(".txt").write_text(word)
    keys = {"train.learning_rate": 5e-3, "train.max_steps": 60, "data.folds": 2}
    result = limner.train(
        "mfeam-finetune", tmp_path / "data", tmp_path / "run", init=image_model, overrides=keys
    )
    assert [each.text for each in limner.load(result).caption_many(list(words))] == list(words.values())
    assert result.cider == 0


def test_one_picture_trains_and_has_no_score(tmp_path, image_model):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "one.png")
    (tmp_path / "one.txt").write_text("Vermilion")
    keys = {"train.epochs": 2}  # It takes the place of the recipe's least number of steps.
    result = limner.train("mfeam-finetune", tmp_path, tmp_path / "run", init=image_model, overrides=keys)
    assert math.isnan(result.cider)
    assert (result.step, open_model(result).config.training["validation_cider"]) == (2, None)


def test_validation_gives_unlike_items_to_the_general_model_as_captioning_does(tmp_path, shades, image_model):
    data = shutil.copytree(shades, tmp_path / "data")
    (data / "val").mkdir()
    for level, colour in enumerate(["lime", "white", "black"] * 2):
        picture = Image.new("RGB", (8 + level, 8), colour)
        picture.save(data / f"val/{level}.png")
        (data / f"val/{level}.txt").write_text(COLOUR_CAPTIONS[colour])
    keys = {"train.learning_rate": 5e-3, "train.max_steps": 50}
    result = limner.train("mfeam-finetune", data, tmp_path / "run", init=image_model, overrides=keys)
    scores = limner.evaluate(data, result, split="val", metrics="cider").scores
    assert result.cider == pytest.approx(scores["cider"])
    assert result.cider > 100


def test_a_set_that_spares_items_is_told_of_its_test_split_and_its_rough_score(
    tmp_path, shades, image_model, caplog
):
    data = shutil.copytree(shades / "train", tmp_path / "unsplit")
    keys = KEYS | {"train.max_steps": 1}
    limner.train("mfeam-finetune", data, tmp_path / "run", init=image_model, overrides=keys)
    set_aside = limner.datasets.read_dataset(data).splits["test"]
    assert f"{set_aside} of its 60 items are set aside to test on" in caplog.text
    assert "its CIDEr is rough" in caplog.text


def test_a_run_starts_from_the_initial_weights_and_refuses_others(tmp_path, clips, image_model):
    gentle = {"train.max_steps": 1, "train.learning_rate": 1e-6, "model.dropout": 0.1}
    result = limner.train("mfeam-smoke", clips[0], tmp_path, init=image_model, overrides=gentle)
    before, after = open_model(image_model).read_weights(), open_model(result).read_weights()
    assert all(abs(before[name] - after[name]).max() < 1e-5 for name in before)
    with pytest.raises(UsageError, match="initial weights"):
        limner.train("mfeam-smoke", clips[0], tmp_path, overrides=gentle)
    with pytest.raises(UsageError, match=r"model\.architecture = mfeam, and the recipe uat"):
        limner.train("uat-finetune", clips[0], tmp_path / "other", init=image_model)
    with pytest.raises(UsageError, match=r"model\.width = 32, and the recipe 16; use mfeam-finetune"):
        limner.train(
            "mfeam-smoke", clips[0], tmp_path / "other", init=image_model, overrides={"model.width": 16}
        )


def test_new_words_and_styles_move_no_old_token_and_survive_storing():
    old = CaptionTokenizer.learn(["a dog runs"] * 3, 300, ["plain"])
    new = old.extended(
        ["a Xoloitzcuintle runs", "Xoloitzcuintle once", "犬 犬", "走っている"],
        most=9,
        styles=["plain", "odd"],
    )
    new = CaptionTokenizer.from_json(new.to_json())
    assert new.encode(["a dog runs"]) == old.encode(["a dog runs"])
    assert new.encode(["Xoloitzcuintle 犬"]) == [[len(old), len(old) + 1]]
    assert new.encode(["once"]) == [[len(old) + 2]]  # A word that is spelled in pieces may come out broken.
    assert (new.styles, len(new)) == ({"plain": 3, "odd": len(old) + 3}, len(old) + 4)
    text = "once <style:odd> Xoloitzcuintles 犬"
    assert new.decode(new.encode([text])[0]) == text
