"""What the commands share: options, and messages on standard error."""

import io
import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from limner.environment import CHOICES
from limner.errors import UsageError
from limner.text import printable

# The library checks paths itself, so that Python callers get the same errors.
PATH = click.Path(path_type=Path, readable=False)

model_option = click.option(
    "--model",
    help="A built-in name, a model folder or a Hugging Face repository id. "
    "By default images go to mfeam and videos to uat.",
)
beam_option = click.option(
    "--beam", type=click.IntRange(1, 1000), help="Beam width; 1 is greedy. Default: the model's."
)
device_option = click.option("--device", default="auto", help="auto (the default), cpu, cuda, cuda:1...")
_ENGINE_OPTIONS = [
    click.option(
        "--quality",
        type=click.Choice(CHOICES["quality"]),
        default="default",
        help="fast is twice as quick and sees less; best checks several captions against the picture.",
    ),
    device_option,
    click.option(
        "--runtime", type=click.Choice(CHOICES["runtime"]), default="auto", help="auto: onnx on a CPU."
    ),
    click.option(
        "--precision",
        type=click.Choice(CHOICES["precision"]),
        default="auto",
        help="Of the backbone. auto: int8 in onnx, fp16 on a GPU.",
    ),
]
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def check_options(command: Any) -> Any:
    gender = click.option(
        "--gender", is_flag=True, help='Say "man" or "woman", which is a guess, and not "person".'
    )
    check = click.option(
        "--check/--no-check",
        default=None,
        help="Cut what the picture does not support. Default: with no --style.",
    )
    return check(gender(command))


library_option = click.option(
    "--library", type=PATH, metavar="FILE", envvar="LIMNER_LIBRARY", help="Default: one in your data folder."
)


def xmp_options(command: Any) -> Any:
    full_names = click.option(
        "--full-names", is_flag=True, help="Name a sidecar photo.jpg.xmp, not photo.xmp."
    )
    embed = click.option("--embed", is_flag=True, help="Write XMP into JPEG and PNG files themselves.")
    return full_names(embed(command))


def column_options(command: Any) -> Any:
    media = click.option("--media-column", metavar="NAME", help="The column of a table that names the files.")
    caption = click.option("--caption-column", metavar="NAME", help="The column that holds the captions.")
    return media(caption(command))


def engine_options(command: Any) -> Any:
    for option in reversed(_ENGINE_OPTIONS):
        command = option(command)
    return command


def check_file_name(flag: str, path: Path) -> None:
    """Fail before the work, if its result could not be written."""
    if path.is_dir():
        raise UsageError(f"{path}: it is a folder; give {flag} a file's name")
    if file := next(filter(Path.is_file, path.parents), None):
        raise UsageError(f"{path}: {file} is not a folder; choose another {flag}")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time, because a progress bar replaces it to keep lines above itself.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def set_up_terminal() -> None:
    logger = logging.getLogger("limner")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)
    warnings.filterwarnings(
        "ignore", module="PIL"
    )  # Its remarks on metadata do not say which file they mean.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A caption in any script must print on any console.
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def report_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr, flush=True)
