"""What the commands share: options, messages on standard error, and the table of scores."""

import io
import json
import logging
import os
import sys
import warnings
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from limner.text import printable

Model = Annotated[
    str | None,
    typer.Option(
        help="A built-in name, a model folder or a Hugging Face repository id. "
        "By default images go to mfeam and videos to uat."
    ),
]
Beam = Annotated[
    int | None, typer.Option(min=1, max=1000, help="Beam width; 1 is greedy. Default: the model's.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1...")]
Metrics = Annotated[str | None, typer.Option(help="Some of bleu, rouge_l, cider, with commas between.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_LABELS = {f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)} | {
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr-D",
}


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: a progress bar swaps sys.stderr to keep lines above itself.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def set_up_terminal() -> None:
    logger = logging.getLogger("limner")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module="PIL")  # remarks on a file's metadata, without its name
    if isinstance(sys.stdout, io.TextIOWrapper):  # a caption in any script must survive any console
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def report_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr, flush=True)


def print_scores(scores: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores))
        return
    for key, label in _LABELS.items():
        if key in scores:
            print(f"{label:<9}{scores[key]:6.1f}")
    print(f"{scores['items']:,} items; {scores['signature']}")
