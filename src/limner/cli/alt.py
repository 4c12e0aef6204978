"""limner alt"""

import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from limner.cli.terminal import PATH, engine_options, take
from limner.cli.typed import Command, typed
from limner.environment import Engine
from limner.errors import UsageError
from limner.text import printable

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option("--write", is_flag=True, help="Make the changes.")
@click.option("--check", is_flag=True, help="Only list the images without alt text, and exit with 1 if any.")
@click.option("--min-support", default=0.0, metavar="X", help="List captions below X, and do not write them.")
@click.option(
    "--read/--no-read", default=None, help="Quote the text in pictures. Default: if the extra is installed."
)
@click.option("--root", type=PATH, help="The site's top folder. Default: the folder given.")
@click.option("--model", default="mfeam", help="A built-in name, a model folder or a repository id.")
@engine_options
def alt(paths: tuple[Path, ...], write: bool, check: bool, model: str, **given: Any) -> None:
    """Fill in the alt text that images lack in HTML and Markdown. Without --write it shows a diff."""
    from limner.alt.site import fill_alt, find_missing_alt
    from limner.captioner import load

    engine = asdict(take(Engine, given))
    if check and write:
        raise UsageError("--check changes nothing; leave out --write")
    if check:
        flags = ["--min-support", "--read", "--root", "--model", *(f"--{name}" for name in engine)]
        if found := typed(*flags):
            flag = "--no-read" if found[0] == "--read" and not given["read"] else found[0]
            raise UsageError(f"--check captions nothing; leave out {flag}")
        report = find_missing_alt(paths)
    else:
        report = fill_alt(paths, write=write, captioner=load(model, **engine), **given)
    if sys.stdout.isatty():
        print("\n".join(map(printable, report.diff.splitlines())))
    else:  # These are the files' own bytes, so that patch can apply them.
        sys.stdout.buffer.write(report.diff.encode(errors="surrogateescape"))

    left = [image for image in report.images if image.left]
    for image in left:
        print(printable(str(image)), file=sys.stdout if check else sys.stderr)
    documents = {str(image.document) for image in left}
    for error in report.failed:
        if error.path not in documents:  # The others were named with their images.
            log.error("%s", error)
    if not check:
        filled = "filled in" if write else "to fill in with --write"
        log.info("%d %s, %d left for a person", len(report.images) - len(left), filled, len(left))
    sys.exit(int(bool(report.failed or (check and left))))
