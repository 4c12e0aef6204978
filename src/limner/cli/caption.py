"""limner caption"""

import json
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from limner.cli.terminal import Beam, Device, Model, report_error
from limner.errors import MediaError
from limner.text import printable
from limner.walk import find_media


class Format(StrEnum):
    TEXT = "text"
    JSONL = "jsonl"


def caption(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Images, videos, or folders to search.")
    ],
    model: Model = None,
    beam: Beam = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="How to print the results.")
    ] = Format.TEXT,
    raw: Annotated[bool, typer.Option("--raw", help="Print captions as trained, not as sentences.")] = False,
    device: Device = "auto",
) -> None:
    """Describe images and videos."""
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

    is_lone_file = len(paths) == 1 and inputs == paths
    any_failed = False
    for result in results:
        if isinstance(result, MediaError):
            any_failed = True
            report_error(str(result))
        if output_format is Format.JSONL:
            print(json.dumps(result.to_record()), flush=True)
        elif not isinstance(result, MediaError):
            name = "" if is_lone_file else printable(result.path or "") + "\t"
            print(name + printable(result.text), flush=True)
    raise typer.Exit(int(any_failed))


def _expand(paths: list[str]) -> Iterator[str | MediaError]:
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name too long)
            yield path
        elif found := list(find_media(Path(path))):
            yield from (str(each) if isinstance(each, Path) else each for each in found)
        else:
            yield MediaError("no images or videos in this folder", path)
