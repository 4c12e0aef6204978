"""limner inspect"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from limner.cli.terminal import PATH, column_options, json_option
from limner.cli.typed import Command
from limner.text import name_some, printable

_LEAKS_SHOWN = 5


@click.command(cls=Command)
@click.argument("data", type=PATH)
@column_options
@json_option
def inspect(data: Path, as_json: bool, **columns: str | None) -> None:
    """Show what a dataset holds, what it lacks and what leaks across its splits.

    DATA is an annotation file or a folder. --json gives the lists in full.
    """
    from limner.datasets.inspection import inspect_dataset

    report = inspect_dataset(data, **columns)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        for label, text in _lines(report):
            print(f"{label:<16}{printable(text)}")


def _lines(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    has_media = report["items"] > 0
    counts = report if has_media else report["without_media"]
    absent = "it names no media" if report["captions_only"] else "none of their media was found"
    splits = ", ".join(f"{name} {count:,}" for name, count in counts["splits"].items())
    yield "Format", report["format"]
    yield (
        "Items",
        f"{counts['items']:,} with " + ("media and a caption" if has_media else f"a caption; {absent}"),
    )
    yield "Captions", f"{counts['captions']:,}"
    yield "Splits", splits + ("" if report["has_splits"] else " (none given, so by a hash of the id)")
    for unit in ("words", "characters"):
        spread = "{min:,} to {max:,}, median {median:g}, 95% within {p95:,}"
        yield unit.capitalize(), spread.format(**report[f"caption_{unit}"])
    yield "Missing media", _named(report["missing"])
    yield "No caption", _named(report["uncaptioned"])
    yield "Empty captions", _named(report["empty_captions"])
    yield "Leaks", f"{len(report['leaks']):,}" if report["leaks"] else "none"
    for leak in report["leaks"][:_LEAKS_SHOWN]:
        yield (
            "",
            f"{leak['cause']}: " + name_some([f"{item['id']} ({item['split']})" for item in leak["items"]]),
        )


def _named(names: list[str]) -> str:
    return f"{len(names):,}: {name_some(names)}" if names else "none"
