"""limner train"""

from pathlib import Path
from typing import Annotated

import typer

from limner.text import printable


def train(
    recipe: Annotated[str, typer.Argument(help="A built-in name, such as mfeam-compact, or a TOML file.")],
    data: Annotated[list[Path], typer.Option(help="An annotation file or a folder. Repeat it for several.")],
    out: Annotated[Path, typer.Option(help="The run's folder. The best model goes to OUT/model.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe key.")
    ] = None,
) -> None:
    """Train a model on captioned files. The same command again resumes it."""
    from limner import training
    from limner.training.recipes import parse_overrides

    result = training.train(recipe, data, out, overrides=parse_overrides(assignments or []))
    print(f"{printable(str(result.model))}\tvalidation CIDEr {result.cider:.1f} at step {result.step}")
    raise typer.Exit(int(bool(result.failed)))
