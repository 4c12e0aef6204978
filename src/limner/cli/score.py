"""limner score"""

from pathlib import Path
from typing import Any

import click

from limner.cli.scores import ScoreOutput, check_output, metrics_option, output_options
from limner.cli.terminal import PATH, device_option


@click.command()
@click.argument("results", type=PATH)
@click.option("--references", type=PATH, help="An annotation file or a folder. Only siglip needs none.")
@metrics_option
@click.option("--against", type=PATH, metavar="RESULTS", help="A baseline's results, for a paired test.")
@device_option
@output_options
def score(
    results: Path,
    references: Path | None,
    metrics: str | None,
    against: Path | None,
    device: str,
    **shown: Any,
) -> None:
    """Score a file of captions against references.

    RESULTS is COCO results JSON, JSONL or CSV.
    """
    from limner.evaluation.results import score_file

    output = ScoreOutput(**shown)
    check_output(output.per_item, (".jsonl",), results, references, against)
    scores = score_file(results, references, metrics, device=device)
    output.show(scores, score_file(against, references, metrics, device=device) if against else None)
