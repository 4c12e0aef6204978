"""limner correct"""

from pathlib import Path

import click

from limner.cli.terminal import library_option
from limner.cli.typed import Command


@click.command(cls=Command)
@click.argument("path")
@click.argument("caption")
@click.option("--at", type=float, metavar="SECONDS", help="Correct the shot of a video at this time.")
@library_option
def correct(path: str, caption: str, at: float | None, library: Path | None) -> None:
    """Give a file in a library your own caption. An empty one takes it back."""
    from limner.library.library import Library

    Library(library).correct(path, caption, at=at)
