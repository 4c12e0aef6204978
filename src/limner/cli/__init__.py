"""The `limner` command. Each subcommand has a file, and imports what it needs only when it runs."""

import os
import sys
from typing import Annotated

import typer

from limner import __version__
from limner.cli.caption import caption
from limner.cli.evaluate import evaluate
from limner.cli.models import models
from limner.cli.score import score
from limner.cli.terminal import report_error, set_up_terminal
from limner.cli.train import train
from limner.errors import LimnerError, UsageError, first_line

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (caption, train, evaluate, score, models):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"limner {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Describe images and videos in a sentence."""


def main() -> None:
    """Exit with 0 when all went well, 1 when an input failed, and 2 for a wrong call."""
    set_up_terminal()
    try:
        app(prog_name="limner")
    except LimnerError as error:
        report_error(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:  # a full disk, a folder that may not be written
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        report_error(place + first_line(error).lower())
        sys.exit(1)
