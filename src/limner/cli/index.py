"""limner index"""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from limner.cli.terminal import PATH, cluster_options, engine_options, library_option, xmp_options
from limner.cli.typed import Command, refuse
from limner.errors import MediaError

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@library_option
@click.option(
    "--model", help="Default: the library's last. `default` is mfeam for images and uat for videos."
)
@click.option("--read", is_flag=True, help="Also read the text in images, to search it. Needs an extra.")
@click.option("--listen", is_flag=True, help="Also transcribe videos that have no subtitles. Needs an extra.")
@click.option(
    "--listen-model", metavar="M", help="The Whisper model for --listen. Default: openai/whisper-base."
)
@click.option("--language", metavar="CODE", help="The language for --listen, such as de. Default: any.")
@click.option("--vocabulary", type=PATH, metavar="FILE", help="Tag with your own keywords, one on each line.")
@click.option("--no-vocabulary", is_flag=True, help="Go back to the model's own keywords.")
@click.option("--overwrite", is_flag=True, help="Caption unchanged files again. Corrections stay.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out files or folders; repeatable.")
@click.option("--prune", is_flag=True, help="Then erase the captions and embeddings of deleted files.")
@click.option("--forget", is_flag=True, help="Drop these folders from the library, and index nothing.")
@click.option("--xmp", is_flag=True, help="Then write the captions and keywords as XMP.")
@xmp_options
@click.option(
    "--min-support",
    type=float,
    metavar="X",
    help="For --xmp: hold back the model's captions below X. Default: the doubtful and the thin.",
)
@click.option("--replace", is_flag=True, help="For --xmp: let a correction replace an older description.")
@engine_options
@cluster_options
def index(
    paths: tuple[str, ...], library: Path | None, prune: bool, forget: bool, xmp: bool, **given: Any
) -> None:
    """Add files and folders to a library, or bring it up to date."""
    from limner.library.library import Library
    from limner.options import check_shares

    engine = {name: given.pop(name) for name in ("device", "runtime", "precision", "quality")}
    for_xmp = {name: given.pop(name) for name in ("full_names", "embed", "min_support", "replace")}
    if not xmp:
        refuse(
            "--full-names",
            "--embed",
            "--min-support",
            "--replace",
            because="is for writing XMP; give --xmp too",
        )
    check_shares(min_support=for_xmp["min_support"])  # XMP is written only after all the indexing.
    if given.pop("no_vocabulary"):
        refuse("--vocabulary", because="contradicts --no-vocabulary; leave one of them out")
        given["vocabulary"] = ()
    opened = Library(library, **engine)
    failed: tuple[MediaError, ...] = ()
    if forget:
        flags = [
            each.opts[0]
            for each in click.get_current_context().command.params
            if isinstance(each, click.Option)
        ]
        unused = [each for each in flags if each not in ("--forget", "--library", "--prune")]
        refuse(*unused, because="is for indexing, which --forget does not do; leave it out")
        for path in paths:
            log.info("%s: %s files forgotten", path, f"{opened.forget(path):,}")
    else:
        summary = opened.add(paths, **given)
        log.info("%s: %s", opened.path, summary)
        failed = summary.failed
    if prune:
        log.info("%s deleted files erased", f"{opened.prune():,}")
    if xmp:
        written = opened.write_xmp(paths, **for_xmp)
        log.info("XMP: %s", written)
        failed += written.failed
    sys.exit(int(bool(failed)))
