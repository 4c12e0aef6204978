"""limner caption"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from limner.cli.terminal import beam_option, device_option, model_option, report_error
from limner.errors import MediaError
from limner.text import printable
from limner.walk import find_media


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@model_option
@beam_option
@click.option(
    "--format", "output_format", type=click.Choice(["text", "jsonl"]), default="text", help="Default: text."
)
@click.option("--raw", is_flag=True, help="Print captions as trained, not as sentences.")
@device_option
def caption(
    paths: tuple[str, ...], model: str | None, beam: int | None, output_format: str, raw: bool, device: str
) -> None:
    """Describe images and videos. Folders are searched recursively."""
    from limner.captioner import Caption, load
    from limner.progress import track

    captioner = load(model, device=device)
    inputs = list(_expand(paths))
    captions = captioner.caption_many(
        (x for x in inputs if isinstance(x, str)), beam=beam, raw=raw, errors="yield"
    )
    results: Iterator[Caption | MediaError]
    results = (next(captions) if isinstance(each, str) else each for each in inputs)
    if not sys.stdout.isatty():  # on a terminal, the captions are the progress
        results = track(results, "Captioning", len(inputs))

    is_lone_file = len(paths) == 1 and inputs == [*paths]
    any_failed = False
    for result in results:
        if isinstance(result, MediaError):
            any_failed = True
            report_error(str(result))
        if output_format == "jsonl":
            print(json.dumps(result.to_record()), flush=True)
        elif not isinstance(result, MediaError):
            name = "" if is_lone_file else printable(result.path or "") + "\t"
            print(name + printable(result.text), flush=True)
    sys.exit(int(any_failed))


def _expand(paths: tuple[str, ...]) -> Iterator[str | MediaError]:
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name too long)
            yield path
        elif found := list(find_media(Path(path))):
            yield from (str(each) if isinstance(each, Path) else each for each in found)
        else:
            yield MediaError("no images or videos in this folder", path)
