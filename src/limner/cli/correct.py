"""limner correct"""

import logging
from pathlib import Path

import click

from limner.cli.terminal import library_option
from limner.cli.typed import Command, refuse, typed
from limner.errors import UsageError
from limner.text import printable

log = logging.getLogger(__name__)

_ACTIONS = ("--undo", "--history", "--unattached", "--reattach", "--discard")


@click.command(cls=Command)
@click.argument("path", required=False)
@click.argument("caption", required=False)
@click.option("--at", type=float, metavar="SECONDS", help="Correct the shot of a video at this time.")
@click.option("--history", is_flag=True, help="List what people have written for PATH, newest first.")
@click.option("--undo", is_flag=True, help="Put back what PATH had before its last change.")
@click.option(
    "--if-version", "version", type=int, metavar="N", help="Refuse if PATH has changed since version N."
)
@click.option("--unattached", is_flag=True, help="List the corrections whose picture or shot is gone.")
@click.option("--reattach", type=int, metavar="ID", help="Give PATH one of those.")
@click.option("--discard", type=int, metavar="ID", help="Take one of those off the list.")
@library_option
def correct(
    path: str | None,
    caption: str | None,
    at: float | None,
    history: bool,
    undo: bool,
    version: int | None,
    unattached: bool,
    reattach: int | None,
    discard: int | None,
    library: Path | None,
) -> None:
    """Give a file in a library your own caption. An empty one takes it back."""
    from limner.jobs.records import timestamp
    from limner.library.hits import moment_at
    from limner.library.library import Library

    _check_call(path, caption)
    opened = Library(library)
    if unattached:
        found = opened.unattached()
        for each in found:
            time = "" if each.start is None else timestamp(each.start)
            like = [f"perhaps {each.suggestion.path}"] if each.suggestion else []
            _print(str(each.id), each.path or "", time, each.caption, *like)
        if not found:
            log.info("No correction is unattached")
    elif discard is not None:
        opened.discard(discard)
    elif path and history:
        for line in opened.history(path, at=at):
            _print(line.made or "", line.source, line.caption or "(taken back)")
        now = moment_at(opened.get(path), at)
        log.info("Version %s: %s", now.version, now.caption)
    elif path and undo:
        opened.undo(path, at=at, version=version)
    elif path and reattach is not None:
        opened.reattach(reattach, path, at=at, version=version)
    elif path:
        opened.correct(path, caption, at=at, version=version)


def _check_call(path: str | None, caption: str | None) -> None:
    action, *others = typed(*_ACTIONS) or [""]
    refuse(*others, because=f"and {action} do different things; give one of them")
    if action in ("--unattached", "--discard"):
        refuse("--at", "--if-version", because=f"is for one file; leave it out of {action}")
        if path is not None:
            raise UsageError(f"{action} takes no PATH; leave it out")
    elif path is None:
        raise UsageError("give the PATH of a file in the library")
    elif action and caption is not None:
        raise UsageError(f"{action} takes no CAPTION; leave it out")
    elif not action and caption is None:
        raise UsageError('give a CAPTION, or "" to take the correction back')
    if action == "--history":
        refuse("--if-version", because="guards a change; leave it out of --history")


def _print(*cells: str) -> None:
    print(*map(printable, cells), sep="\t")
