"""What the commands share: options, and messages on standard error."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import click

from limner.environment import CHOICES
from limner.errors import UsageError
from limner.text import printable

# The library checks paths itself, so that Python callers get the same errors.
PATH = click.Path(path_type=Path, readable=False)
T = TypeVar("T")


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Join options into one decorator. --help lists them in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def take(kind: Callable[..., T], given: dict[str, Any]) -> T:
    """Make a dataclass from the options that are named like its fields, and remove those from `given`."""
    return kind(**{each.name: given.pop(each.name) for each in fields(kind) if each.name in given})  # type: ignore[arg-type]


model_option = click.option(
    "--model",
    help="A built-in name, a model folder or a Hugging Face repository id. "
    "By default images go to mfeam and videos to uat.",
)
beam_option = click.option(
    "--beam", type=click.IntRange(1, 1000), help="Beam width; 1 is greedy. Default: the model's."
)
device_option = click.option("--device", default="auto", help="auto (the default), cpu, cuda, cuda:1...")
engine_options = together(
    click.option(
        "--quality",
        type=click.Choice(CHOICES["quality"]),
        default="default",
        help="fast is about twice as quick and sees less; best runs in fp32 and weighs more drafts.",
    ),
    device_option,
    click.option(
        "--runtime", type=click.Choice(CHOICES["runtime"]), default="auto", help="auto: onnx on a CPU."
    ),
    click.option(
        "--precision",
        type=click.Choice(CHOICES["precision"]),
        default="auto",
        help="Of the model. auto: int8 in onnx, fp16 on a GPU.",
    ),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
style_option = click.option("--style", help="One that the model was trained with.")
prompt_option = click.option("--prompt", help="For smolvlm and other vision-language models.")
check_options = together(
    click.option(
        "--check/--no-check",
        default=None,
        help="Cut what the picture does not support. Default: with no --style, and with full.",
    ),
    click.option("--gender", is_flag=True, help='Say "man" or "woman", which is a guess, and not "person".'),
)
library_option = click.option(
    "--library", type=PATH, metavar="FILE", envvar="LIMNER_LIBRARY", help="Default: one in your data folder."
)
xmp_options = together(
    click.option("--full-names", is_flag=True, help="Name a sidecar photo.jpg.xmp, not photo.xmp."),
    click.option("--embed", is_flag=True, help="Write XMP into JPEG and PNG files themselves."),
)
column_options = together(
    click.option("--media-column", metavar="NAME", help="The column of a table that names the files."),
    click.option("--caption-column", metavar="NAME", help="The column that holds the captions."),
)
cluster_options = together(
    click.option("--cluster", metavar="ADDRESS", help="Run on a Ray cluster: auto, or its head's HOST:PORT."),
    click.option("--workers", type=int, help="On the cluster. Default: one for each GPU, or else each CPU."),
)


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
    warnings.filterwarnings("ignore", module="PIL")  # Its remarks on metadata name no file.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A caption in any script must print on any console.
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def print_in_utf_8() -> None:
    """A file format is UTF-8, whatever the console uses."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


def report_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr, flush=True)
