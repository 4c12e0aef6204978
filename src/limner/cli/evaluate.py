"""limner evaluate"""

import sys
from pathlib import Path
from typing import Any

import click

from limner.cli.scores import ScoreOutput, check_flags, check_output, output_options, scoring_options
from limner.cli.terminal import PATH, beam_option, check_options, engine_options, model_option
from limner.cli.typed import Command
from limner.text import without_place


@click.command(cls=Command)
@click.option("--data", type=PATH, required=True, help="An annotation file or a folder.")
@model_option
@click.option("--split", help="train, val, test or all. Default: test, or the only split.")
@scoring_options
@click.option("--keywords", default=0, metavar="N", help="With naming: also measure the N best keywords.")
@beam_option
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a page with the best and worst items.")
@click.option("--style", help="One that the model was trained with.")
@check_options
@click.option("--prompt", help="For smolvlm and other vision-language models.")
@engine_options
@output_options
def evaluate(
    data: Path,
    model: str | None,
    split: str | None,
    metrics: str | None,
    beam: int | None,
    report: Path | None,
    style: str | None,
    prompt: str | None,
    keywords: int,
    check: bool | None,
    gender: bool,
    **shown: Any,
) -> None:
    """Caption a split with a model and score the captions."""
    import limner
    from limner.reports.page import report_page
    from limner.store.user_files import write_user_file

    names = [
        "device",
        "runtime",
        "precision",
        "quality",
        "instances",
        "tokenizer",
        "media_column",
        "caption_column",
    ]
    passed_on = {name: shown.pop(name) for name in names}
    options = limner.CaptionOptions(style=style, prompt=prompt, keywords=keywords, check=check, gender=gender)
    output = ScoreOutput(**shown)
    check_flags(metrics, ("--intervals", "--report"), ("--tokenizer", "--keywords"))
    check_output("--per-item", output.per_item, (".jsonl",), data)
    check_output("--report", report, (".html", ".htm"))
    evaluation = limner.evaluate(
        data, model, split=split, metrics=metrics, beam=beam, options=options, **passed_on
    )
    output.show(evaluation.scores)
    if report:
        title = f"{without_place(model or 'Limner')} on {data.resolve().name}"
        page = report_page(title, evaluation.scores, evaluation.items, output.samples, output.seed)
        write_user_file(report, page.encode(errors="replace"))
    sys.exit(int(bool(evaluation.failed)))
