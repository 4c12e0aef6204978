import pytest
from PIL import Image

import limner
from builders import log_of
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


def test_fine_tuning_holds_items_out_learns_new_words_and_stops_early(tmp_path, shades, image_model):
    keys = {
        "train.learning_rate": 5e-3,
        "train.max_steps": 1000,
        "train.validate_every": 50,
        "train.patience": 2,
    }
    result = limner.train("mfeam-finetune", shades, tmp_path, init=image_model, overrides=keys)
    model, captioner = open_model(result), limner.load(result)
    assert captioner.caption(Image.new("RGB", (8, 8), "red")).text == "Vermilion zq7 swatch"
    assert captioner.caption(Image.new("RGB", (8, 8), "blue")).text == "Ultramarine swatch"
    assert len(model.tokenizer.encode(["Ultramarine swatch"])[0]) == 2
    assert [(each["train"], each["val"]) for each in model.config.training["data"]] == [(54, 6)]
    assert log_of(tmp_path)[0]["step"] == 0
    assert log_of(tmp_path)[-1]["step"] < 1000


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
        ["a Xoloitzcuintle runs", "Xoloitzcuintle once", "犬 犬"], most=9, styles=["plain", "odd"]
    )
    new = CaptionTokenizer.from_json(new.to_json())
    assert new.encode(["a dog runs"]) == old.encode(["a dog runs"])
    assert new.encode(["Xoloitzcuintle 犬"]) == [[len(old), len(old) + 1]]
    assert (new.styles, len(new)) == ({"plain": 3, "odd": len(old) + 2}, len(old) + 3)
    text = "once <style:odd> Xoloitzcuintles 犬"
    assert new.decode(new.encode([text])[0]) == text
