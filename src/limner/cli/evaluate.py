"""limner evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from limner.cli.terminal import AsJson, Beam, Device, Metrics, Model, print_scores


def evaluate(
    data: Annotated[Path, typer.Option(help="An annotation file or a folder.")],
    model: Model = None,
    split: Annotated[
        str | None, typer.Option(help="train, val, test or all. Default: test, or the only split.")
    ] = None,
    metrics: Metrics = None,
    beam: Beam = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Caption a split with a model and score the captions."""
    import limner

    evaluation = limner.evaluate(data, model, split=split, metrics=metrics, beam=beam, device=device)
    print_scores(evaluation.scores, as_json)
    raise typer.Exit(int(bool(evaluation.failed)))
