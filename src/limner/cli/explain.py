"""limner explain"""

import os
from pathlib import Path

import click

from limner.cli.terminal import PATH, beam_option, check_file_name, device_option, model_option
from limner.cli.typed import Command
from limner.errors import UsageError
from limner.text import printable


@click.command(cls=Command)
@click.argument("path")
@model_option
@click.option("--output", "-o", type=PATH, required=True, metavar="FILE.png")
@click.option("--overwrite", is_flag=True, help="Replace an existing file that this command did not write.")
@beam_option
@device_option
def explain(
    path: str, model: str | None, output: Path, overwrite: bool, beam: int | None, device: str
) -> None:
    """Draw what each word of a caption rests on."""
    from limner import CaptionOptions, load
    from limner.reports.explanation import is_explanation, write_explanation

    if output.suffix.lower() != ".png":
        raise UsageError(f"{output}: the picture is a PNG; end the name in .png")
    check_file_name("--output", output)
    if output.exists() and os.path.exists(path) and output.samefile(path):  # noqa: PTH110
        raise UsageError(f"{output}: that is the picture to explain; choose another --output")
    if output.exists() and not (overwrite or is_explanation(output)):
        raise UsageError(f"{output}: it exists; choose another --output, or give --overwrite")
    explanation = load(model, device=device).explain(path, CaptionOptions(beam=beam))
    write_explanation(explanation, output)
    print(printable(explanation.caption.text))
