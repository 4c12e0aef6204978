"""limner train"""

import math
import os
import sys
from pathlib import Path

import click

from limner.cli.terminal import PATH, column_options
from limner.cli.typed import Command, refuse
from limner.text import printable


@click.command(cls=Command)
@click.argument("recipe")
@click.option(
    "--data", type=PATH, multiple=True, required=True, help="An annotation file or a folder; repeatable."
)
@click.option("--out", type=PATH, required=True, help="The run's folder. The best model goes to OUT/model.")
@click.option("--init", metavar="MODEL", help="Start from this model's weights and tokenizer.")
@click.option(
    "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Override a recipe key; repeatable."
)
@column_options
def train(
    recipe: str,
    data: tuple[Path, ...],
    out: Path,
    init: str | None,
    assignments: tuple[str, ...],
    **columns: str | None,
) -> None:
    """Train a model on captioned files, or resume.

    RECIPE is a built-in name, such as mfeam-compact, or a TOML file.
    """
    from limner import training
    from limner.training.recipes import parse_overrides

    overrides = parse_overrides(assignments)
    for key in ("init", "data.media_column", "data.caption_column"):
        if key in overrides:
            flag = "--" + key.removeprefix("data.").replace("_", "-")
            refuse(flag, because=f"and --set {key} set the same thing; leave one of them out")
    overrides |= {f"data.{key}": name for key, name in columns.items() if name}
    result = training.train(recipe, data, out, init=init, overrides=overrides)
    if os.environ.get("RANK", "0") == "0":  # Under a launcher, only the first process prints.
        is_validated = result.is_held_out and not math.isnan(result.cider)
        score = f"validation CIDEr {result.cider:.1f}" if is_validated else "not validated"
        print(f"{printable(str(result.model))}\t{score} at step {result.step}")
    sys.exit(int(bool(result.failed)))
