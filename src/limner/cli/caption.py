"""limner caption"""

import io
import logging
import sys
from dataclasses import fields
from typing import Any

import click

from limner.batch.formats import FORMATS
from limner.cli.terminal import PATH, beam_option, device_option, model_option

log = logging.getLogger(__name__)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@model_option
@beam_option
@click.option("--raw", is_flag=True, help="Give captions as trained, not as sentences.")
@click.option("--format", type=click.Choice(FORMATS), help="Default: by the name of --output, or else text.")
@click.option("--output", "-o", type=PATH, metavar="FILE", help="Write here. The same command resumes it.")
@click.option("--overwrite", is_flag=True, help="Replace existing captions, or an existing output.")
@click.option("--sidecar-extension", default="txt", show_default=True, help="For --format sidecar.")
@click.option("--prepend", default="", help="Fixed text before every caption, such as a trigger word.")
@click.option("--append", default="", help="Fixed text after every caption.")
@click.option(
    "--min-confidence", default=0.0, metavar="X", help="List captions below X, and do not write them."
)
@click.option("--segments", is_flag=True, help="Caption a video shot by shot, with times.")
@click.option("--min-segment", type=float, metavar="SECONDS", help="Default: 2.")
@click.option("--max-segment", type=float, metavar="SECONDS", help="Default: 30.")
@device_option
@click.option("--batch-size", default=8, show_default=True, help="Pictures at a time; try 64 on a GPU.")
@click.option("--cluster", metavar="ADDRESS", help="Run on a Ray cluster: auto, or its head's HOST:PORT.")
@click.option("--workers", type=int, help="On the cluster. Default: one for each GPU, or else each CPU.")
def caption(segments: bool, min_segment: float | None, max_segment: float | None, **given: Any) -> None:
    """Describe images and videos. Folders are searched recursively."""
    from limner import CaptionJob, CaptionOptions, SegmentLengths

    # Every other option has the name of a field of CaptionOptions or of CaptionJob.
    options = CaptionOptions(
        **{each.name: given.pop(each.name) for each in fields(CaptionOptions) if each.name in given}
    )
    bounds = {
        name: value
        for name, value in [("shortest", min_segment), ("longest", max_segment)]
        if value is not None
    }
    job = CaptionJob(
        **given, options=options, segments=SegmentLengths(**bounds) if segments or bounds else None
    )
    if job.format not in (None, "text") and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a file format, whatever the console's own encoding
    summary = job.run()
    if not job.prints_one_file:
        log.info("%s", summary)
    sys.exit(int(bool(summary.failed)))
