import pytest

from limner import UsageError
from limner.training.recipes import load_recipe, parse_overrides


def test_a_file_extends_a_recipe_and_overrides_win(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "uat-smoke"\n[model]\nlayers = 5\nheads = 4\n')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\r\nmodel.heads = 8\r\n', encoding="utf-8-sig")
    overrides = parse_overrides(
        ["model.gate=false", "train.learning_rate = 1e-4", 'train.schedule="constant"']
    )
    recipe = load_recipe(tmp_path / "mine.toml", overrides)
    assert (recipe.model.width, recipe.model.layers, recipe.model.heads, recipe.model.gate) == (
        32,
        5,
        8,
        False,
    )
    assert (recipe.train.learning_rate, recipe.train.schedule) == (1e-4, "constant")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.max_step=3", "unknown key train.max_step; the nearest is train.max_steps"),
        ("epochs=3", "the nearest is train.epochs"),
        ("model.gate=false", "unknown key model.gate"),
        ("train.batch_size=0", "train.batch_size = '0': .*greater than 0"),
        ("train.learning_rate=nan", "train.learning_rate"),
        ("model.heads=5", r"width \(32\) must be even and a multiple of heads \(5\)"),
        ("model.pooled_features=5", "must be a square"),
        ("model.features=patches", "'pooled', 'grid' or 'both'"),
        ("model.architecture=lstm", "must be 'mfeam' or 'uat'"),
        ("self_critical.weights=0,0", "leaves every source out"),
        ("train.epochs", "expected KEY=VALUE"),
    ],
)
def test_a_wrong_key_or_value_is_named(assignment, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("mfeam-smoke", parse_overrides([assignment]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[model\n", "not valid TOML.*line 1"),
        ("PK\3\4\0\0zip", "not a text file; save the recipe"),
        ('extends = "a.toml"', "extends itself"),
        ('extends = "b"', "no such"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, content, message):
    (tmp_path / "a.toml").write_text(content)
    with pytest.raises(UsageError, match=message):
        load_recipe(tmp_path / "a.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_recipe_as_windows_saves_it(tmp_path, encoding):
    text = 'extends = "mfeam-smoke"\r\n[data]\r\ncaption_column = "légende"\r\n'
    (tmp_path / "a.toml").write_bytes(text.encode(encoding))
    assert load_recipe(tmp_path / "a.toml").data.caption_column == "légende"
