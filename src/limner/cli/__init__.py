"""The `limner` command. Each subcommand has a file, and imports what it needs only when it runs."""

import atexit
import gc
import os
import sys

import click

from limner import __version__
from limner.cli.alt import alt
from limner.cli.caption import caption
from limner.cli.correct import correct
from limner.cli.evaluate import evaluate
from limner.cli.explain import explain
from limner.cli.export import export
from limner.cli.fetch import fetch
from limner.cli.index import index
from limner.cli.inspect import inspect
from limner.cli.models import models
from limner.cli.score import score
from limner.cli.search import search
from limner.cli.serve import serve
from limner.cli.terminal import report_error, set_up_terminal
from limner.cli.train import train
from limner.errors import LimnerError, UsageError, first_line


@click.group(
    commands=[
        *(caption, alt, index, search, correct),
        *(train, evaluate, score, inspect),
        *(explain, export, fetch, serve, models),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="limner %(version)s")
def app() -> None:
    """Describe images and videos in a sentence."""


def main() -> None:
    """Exit with 0 when all went well, 1 when an input failed, and 2 for a wrong call."""
    # Importing makes many objects and no garbage. Collecting less often takes a tenth off a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # Python would search them all once more as it ends.
    set_up_terminal()
    try:
        sys.exit(app(prog_name="limner", standalone_mode=False))
    except click.BadParameter as error:
        report_error(error.format_message())
        sys.exit(2)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except LimnerError as error:
        report_error(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:  # a full disk, a folder that may not be written
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        report_error(place + first_line(error).lower())
        sys.exit(1)
