"""limner search"""

import logging
from pathlib import Path
from typing import Any, Literal

import click

from limner.cli.terminal import PATH, check_file_name, library_option, print_in_utf_8
from limner.cli.typed import Command, refuse
from limner.errors import UsageError

log = logging.getLogger(__name__)

_FORMATS = ("text", "jsonl", "csv", "html")


@click.command(cls=Command)
@click.argument("words", metavar="[QUERY]", nargs=-1)
@click.option("--like", metavar="PATH", help="Search by this picture or video, in place of a query.")
@click.option("--duplicates", is_flag=True, help="List the groups of files that look nearly the same.")
@library_option
@click.option("--count", "-n", default=10, metavar="N", help="The most files to list. Default: 10.")
@click.option("--kind", type=click.Choice(["image", "video"]))
@click.option("--folder", type=PATH, help="Only the files below this folder.")
@click.option("--since", metavar="DATE", help="Only what was taken from 2024, 2024-07 or 2024-07-31 on.")
@click.option("--until", metavar="DATE", help="Only what was taken up to the end of that year, month or day.")
@click.option("--place", metavar="NAME", help="Only what was taken in this town, region or country.")
@click.option("--keyword", metavar="WORD", help="Only the files that have this tag, person or keyword.")
@click.option(
    "--checked/--unchecked", default=None, help="Only the files with, or without, a person's words."
)
@click.option("--sort", type=click.Choice(["score", "date"]), help="Default: score, or with no query date.")
@click.option(
    "--format", "form", type=click.Choice(_FORMATS), help="Default: by the name of --output, or else text."
)
@click.option(
    "--output", "-o", type=PATH, metavar="FILE", help="Write here. A .html file is a contact sheet."
)
@click.option("--overwrite", is_flag=True, help="Replace an existing output.")
def search(
    words: tuple[str, ...],
    like: str | None,
    duplicates: bool,
    library: Path | None,
    count: int,
    sort: Literal["score", "date"] | None,
    form: str | None,
    output: Path | None,
    overwrite: bool,
    **filters: Any,
) -> None:
    """Find photos and video moments in a library, by describing them. With no query, list them by date."""
    from limner.library.library import Library
    from limner.library.listing import format_hits
    from limner.store.user_files import write_user_file

    query = " ".join(words)
    if duplicates and (query or like):
        raise UsageError("--duplicates takes no query and no --like; leave one of them out")
    if words and not query.strip():
        raise UsageError("QUERY is empty; give a sentence to search for, or leave it out to list the files")
    if sort == "score" and not (query or like):
        raise UsageError("--sort score needs a query or --like; give one, or leave it out")
    if duplicates:
        refuse("--sort", because="does not order --duplicates; leave it out")
        refuse("--count", because="(-n) does not limit --duplicates, which lists every group; leave it out")
    opened = Library(library)
    if output:
        _check_output(output, overwrite, opened.path)
    else:
        refuse("--overwrite", because="replaces a file; give --output too, or leave it out")
    groups = (
        opened.duplicates(**filters)
        if duplicates
        else [opened.search(query, count, like=like, sort=sort, **filters)]
    )
    if not any(groups):
        log.info("No duplicates" if duplicates else "Nothing was found")
    elif not groups[0][0].is_good:
        log.warning("Nothing matches well; these are only the nearest")
    is_listing = not (query or like or duplicates)
    if is_listing and (total := opened.count(**filters)) > count:
        log.info("These are the newest %s of %s; -n lists more", f"{count:,}", f"{total:,}")
    if query and any((asked := opened.understand(query))[1:]):
        dates = " to ".join(dict.fromkeys([asked.since or "the start", asked.until or "now"]))
        log.info(
            "Taken as filters: %s",
            ", ".join(filter(None, [asked.place, (asked.since or asked.until) and dates])),
        )
    form = form or next((each for each in _FORMATS if output and output.suffix.lower() == f".{each}"), "text")
    title = "Duplicates" if duplicates else f"Like {Path(like).name}" if like else query or "Library"
    text = format_hits(groups, form, title, duplicates, output, dated=is_listing or sort == "date")
    if output:
        write_user_file(output, text.encode())
        log.info("%s: %s listed", output, f"{sum(map(len, groups)):,}")
        return
    if form != "text":
        print_in_utf_8()
    print(text, end="")


def _check_output(output: Path, overwrite: bool, library: Path) -> None:
    from limner.media.walk import is_media_name

    check_file_name("--output", output)
    both_exist = output.exists() and library.exists()
    if is_media_name(output.name) or (
        output.samefile(library) if both_exist else output.resolve() == library.resolve()
    ):
        raise UsageError(f"{output}: that names the library, a picture or a video; choose another --output")
    if output.exists() and not overwrite:
        raise UsageError(f"{output}: it exists; choose another --output, or pass --overwrite")
