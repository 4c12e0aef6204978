"""limner alt"""

import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from limner.cli.terminal import PATH, check_file_name, engine_options, take
from limner.cli.typed import Command, typed
from limner.environment import Engine
from limner.errors import UsageError, first_line
from limner.text import printable

if TYPE_CHECKING:
    from limner.alt.results import AltReport

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option("--write", is_flag=True, help="Make the changes.")
@click.option("--check", is_flag=True, help="Only list the images without alt text, and exit with 1 if any.")
@click.option(
    "--min-support",
    type=float,
    metavar="X",
    help="Write every text with this support. Default: only good ones.",
)
@click.option("--report", "page", type=PATH, metavar="FILE.html", help="Show each picture with its text.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="github gives annotations for a pull request, with --check.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out files or folders; repeatable.")
@click.option(
    "--read/--no-read", default=None, help="Read the words in pictures. Default: if the extra is installed."
)
@click.option("--root", type=PATH, help="The site's top folder. Default: the folder given.")
@click.option("--model", default="mfeam", help="A built-in name, a model folder or a repository id.")
@engine_options
def alt(
    paths: tuple[Path, ...],
    write: bool,
    check: bool,
    page: Path | None,
    form: str,
    as_json: bool,
    model: str,
    **given: Any,
) -> None:
    """Fill in the alt text that a site's images lack. Without --write it shows a diff."""
    from limner.alt.site import fill_alt, find_missing_alt
    from limner.captioner import load

    engine = asdict(take(Engine, given))
    if as_json and form == "github":
        raise UsageError("--json and --format github exclude each other; leave out one")
    if check and write:
        raise UsageError("--check changes nothing; leave out --write")
    if form == "github" and not check:
        raise UsageError("--format github is for --check; add that")
    if page:
        _check_page(page)
    if check:
        if found := typed("--min-support", "--read", "--model", *(f"--{name}" for name in engine)):
            flag = "--no-read" if found[0] == "--read" and not given["read"] else found[0]
            raise UsageError(f"--check captions nothing; leave out {flag}")
        report = find_missing_alt(paths, root=given["root"], exclude=given["exclude"])
    else:
        report = fill_alt(paths, write=write, captioner=load(model, **engine), **given)

    _print(report, "json" if as_json else form, check)
    left = sum(bool(image.left) for image in report.images)
    if not check:
        filled = "filled in" if write else "to fill in with --write"
        log.info("%d %s, %d left for a person", len(report.images) - left, filled, left)
    if page:
        _write_page(page, report, write)
    sys.exit(int(bool(report.failed or (check and (left or report.unread)))))


def _print(report: "AltReport", form: str, check: bool) -> None:
    from limner.alt.reports import annotations

    if form == "json":
        print(json.dumps(report.to_record(), indent=2))
        return
    if form == "github":
        sys.stdout.writelines(f"{line}\n" for line in annotations(report))
        return
    if sys.stdout.isatty():
        sys.stdout.writelines(f"{printable(line)}\n" for line in report.diff.splitlines())
    else:  # These are the files' own bytes, so that patch can apply them.
        sys.stdout.buffer.write(report.diff.encode(errors="surrogateescape"))
    left = [image for image in report.images if image.left]
    for line in [*map(str, left), *report.about_unread()]:
        print(printable(line), file=sys.stdout if check else sys.stderr)
    documents = {str(image.document) for image in left}
    for error in report.failed:
        if error.path not in documents:  # The others were named with their images.
            log.error("%s", error)


def _check_page(page: Path) -> None:
    from limner.alt.reports import is_report

    check_file_name("--report", page)
    if page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{page}: the report is a web page; give --report a name that ends in .html")
    if page.exists() and not is_report(page):
        raise UsageError(f"{page}: it exists, and is not a report of Limner's; give --report another name")


def _write_page(page: Path, report: "AltReport", is_written: bool) -> None:
    from limner.alt.reports import report_page
    from limner.store.user_files import write_user_file

    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        write_user_file(page, report_page(report, is_written).encode())
    except OSError as error:
        raise UsageError(f"{page}: {first_line(error).lower()}; choose another --report") from None
