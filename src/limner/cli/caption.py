"""limner caption"""

import logging
import sys
from typing import Any

import click

from limner.cli import terminal
from limner.cli.terminal import PATH
from limner.cli.typed import Command, refuse
from limner.jobs.formats import FORMATS, SUBTITLES, format_for

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@terminal.model_option
@terminal.beam_option
@click.option("--raw", is_flag=True, help="Give captions as trained, not as sentences.")
@click.option("--format", type=click.Choice(FORMATS), help="Default: by the name of --output, or else text.")
@click.option("--output", "-o", type=PATH, metavar="FILE", help="Write here. The same command resumes it.")
@click.option("--overwrite", is_flag=True, help="Replace existing captions, or an existing output.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out files or folders; repeatable.")
@click.option("--sidecar-extension", default="txt", show_default=True, help="For --format sidecar.")
@terminal.xmp_options
@click.option("--prepend", default="", help="Fixed text before every caption, such as a trigger word.")
@click.option("--append", default="", help="Fixed text after every caption.")
@click.option(
    "--min-confidence", default=0.0, metavar="X", help="List captions below X, and do not write them."
)
@click.option(
    "--min-support", type=float, metavar="X", help="The same, for the chance that a caption is true."
)
@click.option("--segments", is_flag=True, help="Caption a video shot by shot, with times.")
@click.option("--min-segment", type=float, metavar="SECONDS", help="For segments. Default: 2.")
@click.option("--max-segment", type=float, metavar="SECONDS", help="For segments. Default: 30.")
@click.option("--count", "-n", default=1, metavar="N", help="The N best captions, or N samples.")
@click.option("--sample", is_flag=True, help="Draw captions instead of searching for the likeliest.")
@click.option("--seed", default=0, help="For --sample.")
@click.option("--temperature", default=1.0, help="For --sample; lower is tamer.")
@click.option("--prefix", default="", help="Words for the model to continue.")
@click.option(
    "--ban", "banned", multiple=True, metavar="WORDS", help="Words or phrases, with commas between."
)
@click.option("--min-words", default=0, metavar="N", help="Find a caption of at least N words.")
@click.option("--max-words", type=int, metavar="N", help="Find a caption of at most N words.")
@click.option(
    "--no-repeat/--repeat", default=None, help="Whether a phrase may come twice. Default: the model's."
)
@terminal.style_option
@terminal.check_options
@click.option("--read", is_flag=True, help="Read the text in images, and quote the title. Needs an extra.")
@click.option("--detail", is_flag=True, help="Up to three sentences an image, from a larger model. Slow.")
@click.option(
    "--detail-below", type=float, metavar="X", help="Detail only where a caption's support is below X."
)
@click.option("--detail-model", metavar="M", help="The vision-language model. Default: SmolVLM2-500M.")
@terminal.prompt_option
@click.option("--keywords", default=0, metavar="N", help="Also give at most N keywords, best first.")
@click.option(
    "--vocabulary",
    type=PATH,
    metavar="FILE",
    help="Your own keywords, one a line; a | b gives at most one of the two.",
)
@click.option("--always-best", is_flag=True, help="Give the vocabulary's best entry even if none fits.")
@click.option(
    "--keywords-only", is_flag=True, help="For --format sidecar: write the keywords without the caption."
)
@terminal.engine_options
@click.option("--batch-size", type=int, help="Pictures at a time. Default: 8, or 128 on a GPU.")
@terminal.cluster_options
def caption(segments: bool, min_segment: float | None, max_segment: float | None, **given: Any) -> None:
    """Describe images and videos. Folders are searched recursively."""
    from limner.jobs.job import CaptionJob
    from limner.media.shots import SegmentLengths
    from limner.options import CaptionOptions

    _check_flags(segments, given)
    given["banned"] = ",".join(given["banned"])
    given["vocabulary"] = given["vocabulary"] or ()
    options = terminal.take(CaptionOptions, given)  # Every other option is named like a field of CaptionJob.
    typed = {"shortest": min_segment, "longest": max_segment}
    bounds = {name: value for name, value in typed.items() if value is not None}
    job = CaptionJob(
        **given, options=options, segments=SegmentLengths(**bounds) if segments or bounds else None
    )
    if job.format not in (None, "text"):
        terminal.print_in_utf_8()
    summary = job.run()
    if not job.prints_one_file:
        log.info("%s", summary)
    sys.exit(int(bool(summary.failed)))


def _check_flags(segments: bool, given: dict[str, Any]) -> None:
    form = given["format"] or format_for(given["output"])
    if not (segments or form in SUBTITLES):
        refuse("--min-segment", "--max-segment", because="bounds a video's segments; give --segments too")
    if form != "sidecar":
        refuse("--sidecar-extension", because="needs --format sidecar; give that, or leave it out")
    if not given["sample"]:
        refuse("--seed", "--temperature", because="acts only on samples; give --sample too")
    if given["vocabulary"] and given["keywords"] == 0:
        refuse("--keywords", because="0 leaves --vocabulary unused; give 1 or more")
