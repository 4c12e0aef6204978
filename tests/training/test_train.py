import shutil

import pytest
import torch
from click.testing import CliRunner
from huggingface_hub import ModelCard
from PIL import Image

import limner
from builders import log_of, paint, set_flags
from limner import DataError, UsageError
from limner.cli import app
from limner.environment import cache_folder
from limner.store.model_folder import open_model
from limner.training.recipes import recipe_names

QUICK = {"train.max_steps": 4}


def test_mfeam_learns_the_captions_of_files_in_any_script(image_model, images):
    found = limner.load(image_model).caption_many(images[1])
    assert [caption.text for caption in found] == list(images[1].values())


def test_uat_learns_the_captions_of_clips_that_differ_only_in_order(video_model, clips):
    found = limner.load(video_model).caption_many(clips[1])
    assert [caption.text for caption in found] == list(clips[1].values())


@pytest.mark.parametrize("recipe", ["mfeam-smoke", "uat-smoke"])
def test_several_sources_of_both_kinds_train_together(tmp_path, images, clips, recipe):
    result = limner.train(recipe, [images[0], clips[0]], tmp_path, overrides=QUICK)
    assert [source["train"] for source in open_model(result).config.training["data"]] == [6, 4]


@pytest.mark.parametrize("recipe", recipe_names())
def test_every_built_in_recipe_takes_a_step_in_each_of_its_stages(
    tmp_path, images, image_model, video_model, recipe
):
    keys = {"train.max_steps": 1, "decoding.beam": 1, "decoding.max_tokens": 4}
    if recipe.endswith("finetune"):
        keys["init"] = str(image_model if recipe.startswith("mfeam") else video_model)
    else:
        keys["backbone.name"] = "tiny-random"
    if recipe.endswith("shipped"):  # their lists are for several sources
        keys |= {
            "data.weights": [],
            "data.styles": "msrvtt",
            "data.fast_share": 0,
            "decoding.draft_styles": [],
            "decoding.long_style": "msrvtt",
            "self_critical.weights": [],
            "self_critical.max_steps": 1,
            "decoding.check": False,  # These few captions share no word to fit a probe on.
        }
    two_stages = recipe in ("mfeam-coco", "mfeam-shipped", "uat-shipped")
    assert limner.load(limner.train(recipe, images[0], tmp_path, overrides=keys)).caption(
        next(iter(images[1]))
    )
    assert [line["stage"] for line in log_of(tmp_path) if "loss" in line] == [
        "cross-entropy",
        "self-critical",
    ][: 1 + two_stages]
    shutil.rmtree(tmp_path)  # at the papers' sizes, most of a gigabyte


def test_the_best_step_and_network_are_kept(tmp_path, images, scripted_ciders):
    weights = scripted_ciders(10, 20, 30, 70, 60, 50)
    result = limner.train(
        "mfeam-smoke", images[0], tmp_path, overrides={"train.max_steps": 6, "train.validate_every": 2}
    )
    stored = open_model(result)
    assert (result.cider, result.step, stored.config.network) == (70, 4, "teacher")
    assert torch.equal(torch.from_numpy(stored.read_weights()["vocabulary.table"]), weights[3])
    assert [(line["step"], line["teacher_cider"]) for line in log_of(tmp_path)] == [(2, 20), (4, 70), (6, 50)]


def test_validation_cider_is_what_evaluate_gives_and_the_test_split_is_never_opened(tmp_path, images):
    data = shutil.copytree(images[0], tmp_path / "data")
    shutil.copytree(data / "train", data / "val")
    (data / "test").mkdir()
    (data / "test/broken.png").write_text("junk")
    (data / "test/broken.txt").write_text("zyzzyva zyzzyva zyzzyva")
    result = limner.train("mfeam-smoke", data, tmp_path / "run", overrides={"train.max_steps": 150})
    assert result.failed == ()
    assert "zyzzyva" not in (result.model / "tokenizer.json").read_text(encoding="utf-8")
    assert result.cider > 0
    assert limner.evaluate(data, result, split="val", tokenizer="unicode").scores["cider"] == pytest.approx(
        result.cider
    )


def test_validation_can_be_bounded_and_int8_features_serve_evaluation_too(tmp_path, images, empty_cache):
    data = shutil.copytree(images[0], tmp_path / "data")
    shutil.copytree(data / "train", data / "val")
    keys = QUICK | {"data.validation_items": 5, "backbone.cpu_precision": "int8", "train.device": "cpu"}
    result = limner.train("mfeam-smoke", data, tmp_path / "run", overrides=keys)
    assert open_model(result).config.training["data"][0]["val"] == 5
    limner.evaluate(data, result, split="val", precision="int8")
    assert len(list(empty_cache.glob("features/*/*/*"))) == 6


def test_gaps_in_the_data_are_counted_and_named_and_the_rest_is_used(tmp_path, images, caplog):
    folder = shutil.copytree(images[0], tmp_path / "data") / "train"
    (folder / "red.png").write_text("junk")
    (folder / "blue.png").unlink()
    Image.new("RGB", (4, 4)).save(folder / "lonely.png")
    for suffix in (".png", ".txt"):
        shutil.copy(folder / f"lime{suffix}", folder.parent)
    result = limner.train(
        "mfeam-smoke", folder.parent, tmp_path / "run", overrides=QUICK | {"decoding.max_tokens": 3}
    )
    assert [error.path for error in result.failed] == [str(folder / "red.png")]
    assert open_model(result).config.training["data"][0]["train"] == 4
    assert "1 without their media in train, left out: train/blue" in caplog.text
    assert "1 with the split 'unassigned', left out" in caplog.text
    assert "1 without a caption, left out: train/lonely.png" in caplog.text
    assert "4 of 4 captions are cut to 3 tokens; raise decoding.max_tokens" in caplog.text


def test_a_score_of_training_items_is_never_given_as_the_models(tmp_path, images):
    arguments = ["train", "mfeam-smoke", "--data", str(images[0]), "--out", str(tmp_path)]
    done = CliRunner().invoke(app, [*arguments, *set_flags({"train.max_steps": 1, "decoding.max_tokens": 4})])
    assert done.stdout.endswith("not validated at step 1\n")
    assert "| Validation CIDEr | not measured |" in (tmp_path / "model/README.md").read_text()


def test_other_accounts_cannot_read_what_a_run_keeps_of_the_pictures(tmp_path, images, empty_cache):
    keys = {"train.max_steps": 1, "decoding.max_tokens": 4}
    limner.train("mfeam-smoke", images[0], tmp_path / "run", overrides=keys)
    kept = [tmp_path / "run", *cache_folder().glob("features/*/*/*.safetensors")]
    assert [each.stat().st_mode & 0o077 for each in kept] == [0] * (1 + len(images[1]))


def test_data_with_no_training_split_is_refused(tmp_path, images):
    shutil.copytree(images[0] / "train", tmp_path / "data/test")
    with pytest.raises(DataError, match="no item is in a train"):
        limner.train("mfeam-smoke", tmp_path / "data", tmp_path / "run")


def test_training_and_loading_leave_the_callers_random_state_alone(tmp_path, images):
    before = torch.get_rng_state()
    limner.load(limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK)).caption(
        next(iter(images[1]))
    )
    assert torch.equal(torch.get_rng_state(), before)


def test_a_stage_ends_when_validation_stops_gaining(tmp_path, clips, scripted_ciders):
    scripted_ciders(0, 0, 0, 30, 20, 40, 40, 35, 99)
    result = limner.train(
        "uat-smoke", clips[0], tmp_path, overrides={"train.validate_every": 1, "train.patience": 2}
    )
    assert (result.cider, result.step, log_of(tmp_path)[-1]["step"]) == (40, 7, 8)


def test_the_figures_reach_tensorboard_and_a_picture(tmp_path, images):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    keys = QUICK | {"train.tensorboard": True, "train.log_every": 2, "self_critical.max_steps": 2}
    limner.train("mfeam-smoke", images[0], tmp_path, overrides=keys)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [(each.step, each.value) for each in events] == [
        (line["step"], pytest.approx(line["loss"])) for line in log_of(tmp_path)
    ]
    with Image.open(tmp_path / "curves.png") as picture:
        assert picture.width > 3 * picture.height  # loss, reward and CIDEr side by side


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data.weights": "1,2"}, "data.weights has 2 values for 1 sources"),
        ({"decoding.style": "terse"}, "not among data.styles"),
        ({"train.precision": "fp16", "train.device": "cpu"}, "fp16 needs a GPU"),
        ({"train.max_steps": 0}, "needs --init and a self-critical stage"),
        ({"self_critical.beam": 1}, "its own baseline"),
    ],
)
def test_an_impossible_run_fails_before_any_work(tmp_path, images, empty_cache, keys, message):
    with pytest.raises(UsageError, match=message):
        limner.train("mfeam-smoke", images[0], tmp_path / "run", overrides=keys)
    assert list(tmp_path.iterdir()) == []


def test_names_keep_their_capitals_in_a_model_that_learns_lower_case(tmp_path):
    captions = {"red": "A box from McKay.", "blue": "Blue USB stick."}
    paint({tmp_path / "train" / f"{colour}.png": colour for colour in captions})
    for colour, caption in captions.items():
        (tmp_path / "train" / f"{colour}.txt").write_text(f"{caption}\n" * 2)
    keys = {"text.normalize": True, "decoding.sentences": True}
    captioner = limner.load(limner.train("mfeam-smoke", tmp_path, tmp_path / "run", overrides=keys))
    assert {
        colour: captioner.caption(tmp_path / "train" / f"{colour}.png").text for colour in captions
    } == captions


def test_a_model_card_gives_the_hub_its_licence_and_its_base_model(image_model):
    shipped = ModelCard.load(open_model("mfeam").folder / "README.md").data
    assert (shipped.license, shipped.base_model) == ("other", "google/siglip2-base-patch16-224")
    tiny = ModelCard.load(image_model / "README.md").data
    assert (tiny.license, tiny.base_model) == ("unknown", None)
