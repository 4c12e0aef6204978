"""limner index"""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from limner.cli.terminal import cluster_options, engine_options, library_option, xmp_options
from limner.cli.typed import Command, refuse

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@library_option
@click.option(
    "--model", help="Default: the library's last. `default` is mfeam for images and uat for videos."
)
@click.option("--read", is_flag=True, help="Also read the text in images, to search it. Needs an extra.")
@click.option("--overwrite", is_flag=True, help="Caption unchanged files again. Corrections stay.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out files or folders; repeatable.")
@click.option("--prune", is_flag=True, help="Then erase the captions and embeddings of deleted files.")
@click.option("--xmp", is_flag=True, help="Then write the captions and keywords as XMP.")
@xmp_options
@click.option(
    "--min-support", default=0.0, metavar="X", help="For --xmp: leave out the model's captions below X."
)
@engine_options
@cluster_options
def index(paths: tuple[str, ...], library: Path | None, prune: bool, xmp: bool, **given: Any) -> None:
    """Add files and folders to a library, or bring it up to date."""
    from limner.library.library import Library
    from limner.options import check_shares

    engine = {name: given.pop(name) for name in ("device", "runtime", "precision", "quality")}
    for_xmp = {name: given.pop(name) for name in ("full_names", "embed", "min_support")}
    if not xmp:
        refuse("--full-names", "--embed", "--min-support", because="is for writing XMP; give --xmp too")
    check_shares(min_support=for_xmp["min_support"])  # XMP is written only after all the indexing.
    opened = Library(library, **engine)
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
