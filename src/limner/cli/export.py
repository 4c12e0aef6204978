"""limner export"""

from pathlib import Path

import click

from limner.cli.terminal import PATH
from limner.cli.typed import Command
from limner.text import printable


@click.command(cls=Command)
@click.option(
    "--model", required=True, help="A built-in name, a model folder or a Hugging Face repository id."
)
@click.option("--out", type=PATH, required=True, help="A new folder.")
@click.option("--precision", type=click.Choice(["int8", "fp32"]), default="int8", show_default=True)
@click.option("--fast", is_flag=True, help="Add the backbone for --quality fast.")
def export(model: str, out: Path, precision: str, fast: bool) -> None:
    """Write a folder that holds its backbone too, and captions with no download."""
    from limner.loading import offline

    print(printable(str(offline.export(model, out, precision=precision, fast=fast))))
