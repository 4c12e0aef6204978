"""limner score"""

from pathlib import Path
from typing import Annotated

import typer

from limner.cli.terminal import AsJson, Metrics, print_scores


def score(
    results: Annotated[Path, typer.Argument(help="COCO results JSON, JSONL or CSV.")],
    references: Annotated[Path, typer.Option(help="An annotation file or a folder.")],
    metrics: Metrics = None,
    as_json: AsJson = False,
) -> None:
    """Score a file of captions against references."""
    from limner.evaluation.results import score_file

    print_scores(score_file(results, references, metrics), as_json)
