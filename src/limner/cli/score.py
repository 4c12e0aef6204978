"""limner score"""

from pathlib import Path
from typing import Any

import click

from limner.cli.scores import ScoreOutput, check_flags, check_output, output_options, scoring_options
from limner.cli.terminal import PATH, device_option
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
    results: Path,
    references: Path | None,
    metrics: str | None,
    against: Path | None,
    **shown: Any,
) -> None:
    """Score a file of captions against references.

    RESULTS is COCO results JSON, JSONL or CSV.
    """
    from limner.evaluation.results import score_file

    passed_on = {
        name: shown.pop(name)
        for name in ("device", "instances", "tokenizer", "media_column", "caption_column")
    }
    output = ScoreOutput(**shown)
    check_flags(metrics, ("--intervals", "--against"), ("--tokenizer", "--device"))
    check_output("--per-item", output.per_item, (".jsonl",), results, references, against)
    if against and not against.exists():
        raise UsageError(f"{against}: no such file; give --against a file of results")
    scores = [score_file(each, references, metrics, **passed_on) for each in filter(None, (results, against))]
    output.show(scores[0], scores[1] if against else None)
