"""limner score"""

from pathlib import Path
from typing import Any

import click

from limner.cli.scores import ScoreOutput, check_flags, check_output, output_options, scoring_options
from limner.cli.terminal import PATH, device_option, take
from limner.cli.typed import Command
from limner.errors import UsageError


@click.command(cls=Command)
@click.argument("results", type=PATH)
@click.option("--references", type=PATH, help="An annotation file or a folder. Only siglip needs none.")
@scoring_options
@click.option("--against", type=PATH, metavar="RESULTS", help="A baseline's results, for a paired test.")
@device_option
@output_options
def score(
    results: Path, references: Path | None, metrics: str | None, against: Path | None, **given: Any
) -> None:
    """Score a file of captions against references.

    RESULTS is COCO results JSON, JSONL or CSV.
    """
    from limner.evaluation.results import score_file

    output = take(ScoreOutput, given)
    check_flags(metrics, ("--intervals", "--against"), ("--tokenizer", "--device"))
    check_output("--per-item", output.per_item, (".jsonl",), results, references, against)
    if against and not against.exists():
        raise UsageError(f"{against}: no such file; give --against a file of results")
    scores = [score_file(each, references, metrics, **given) for each in filter(None, (results, against))]
    output.show(*scores)
