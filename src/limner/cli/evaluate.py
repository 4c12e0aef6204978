"""limner evaluate"""

import sys
from pathlib import Path
from typing import Any

import click

from limner.cli import terminal
from limner.cli.scores import ScoreOutput, check_flags, check_output, output_options, scoring_options
from limner.cli.terminal import PATH, take
from limner.cli.typed import Command
from limner.text import without_place


@click.command(cls=Command)
@click.option("--data", type=PATH, required=True, help="An annotation file or a folder.")
@terminal.model_option
@click.option("--split", help="train, val, test or all. Default: test, or the only split.")
@scoring_options
@click.option("--keywords", default=0, metavar="N", help="With naming: also measure the N best keywords.")
@terminal.beam_option
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a page with the best and worst items.")
@terminal.style_option
@terminal.check_options
@terminal.prompt_option
@terminal.engine_options
@output_options
def evaluate(data: Path, model: str | None, metrics: str | None, report: Path | None, **given: Any) -> None:
    """Caption a split with a model and score the captions."""
    import limner
    from limner.reports.page import report_page
    from limner.store.user_files import write_user_file

    output = take(ScoreOutput, given)  # This comes first, because --seed is its own and not the captions'.
    options = take(limner.CaptionOptions, given)
    check_flags(metrics, ("--intervals", "--report"), ("--tokenizer", "--keywords"))
    check_output("--per-item", output.per_item, (".jsonl",), data)
    check_output("--report", report, (".html", ".htm"))
    evaluation = limner.evaluate(data, model, metrics=metrics, options=options, **given)
    output.show(evaluation.scores)
    if report:
        title = f"{without_place(model or 'Limner')} on {data.resolve().name}"
        page = report_page(title, evaluation.scores, evaluation.items, output.samples, output.seed)
        write_user_file(report, page.encode(errors="replace"))
    sys.exit(int(bool(evaluation.failed)))
