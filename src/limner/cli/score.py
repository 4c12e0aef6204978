"""limner score"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from limner.cli.scores import ScoreOutput, check_output, instances_option, metrics_option, output_options
from limner.cli.terminal import PATH, device_option


@click.command()
@click.argument("results", type=PATH)
@click.option("--references", type=PATH, help="An annotation file or a folder. Only siglip needs none.")
@metrics_option
@instances_option
@click.option("--against", type=PATH, metavar="RESULTS", help="A baseline's results, for a paired test.")
@device_option
@output_options
def score(
    results: Path,
    references: Path | None,
    metrics: str | None,
    against: Path | None,
    device: str,
    instances: Path | None,
    **shown: Any,
) -> None:
    """Score a file of captions against references.

    RESULTS is COCO results JSON, JSONL or CSV.
    """
    from limner.evaluation.results import score_file

    output = ScoreOutput(**shown)
    check_output(output.per_item, (".jsonl",), results, references, against)
    scored = partial(score_file, references=references, metrics=metrics, device=device, instances=instances)
    output.show(scored(results), scored(against) if against else None)
