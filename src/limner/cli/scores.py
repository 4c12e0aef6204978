"""What `score` and `evaluate` share: their options, and how scores are printed."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from limner.cli.terminal import PATH, check_file_name, column_options, json_option, together
from limner.cli.typed import refuse, typed
from limner.errors import UsageError
from limner.text import printable

if TYPE_CHECKING:
    from limner.metrics import Scores

scoring_options = together(
    click.option(
        "--metrics",
        help="Some of bleu, meteor, rouge_l, cider, spice, siglip, chair, with commas; or, to evaluate on a "
        "labelled folder, naming. Default: the first four.",
    ),
    click.option("--instances", type=PATH, metavar="FILE", help="COCO's object labels, for chair."),
    click.option(
        "--tokenizer",
        type=click.Choice(["ptb", "unicode"]),
        default="ptb",
        help="ptb is the official scorer's; unicode also divides Chinese, Japanese and Thai.",
    ),
    column_options,
)
output_options = together(  # These make up a `ScoreOutput`.
    click.option("--intervals", is_flag=True, help="Add 95% bootstrap intervals."),
    click.option("--diagnostics", is_flag=True, help="Add length, variety and bad endings."),
    click.option("--per-item", type=PATH, metavar="FILE.jsonl", help="Write each item's caption and scores."),
    click.option("--samples", type=click.IntRange(1), default=1000, show_default=True, help="Resamples."),
    click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the resampling."),
    json_option,
)


def check_output(flag: str, path: Path | None, suffixes: tuple[str, ...], *inputs: Path | None) -> None:
    """Fail before the work rather than after it, and never write over an input."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: give {flag} the name of a {suffixes[0]} file")
    check_file_name(flag, path)
    if not path.parent.is_dir():
        raise UsageError(f"{path}: its folder does not exist; make it, or choose another {flag}")
    if path.exists() and any(each and path.resolve().is_relative_to(each.resolve()) for each in inputs):
        raise UsageError(f"{path}: it is among the inputs, and would be lost; choose another {flag}")


def check_flags(metrics: str | None, resampling: tuple[str, ...], for_metrics: tuple[str, ...]) -> None:
    """Refuse a seed without one of the `resampling` flags, and any of `for_metrics` without its metric."""
    from limner.evaluation.results import check_used
    from limner.metrics.scoring import choose_metrics

    if not typed(*resampling):
        refuse("--samples", "--seed", because=f"is for resampling; give {' or '.join(resampling)} too")
    if found := typed(*for_metrics):
        # Only the names matter here, and BLEU reads the same options as the other defaults.
        check_used(choose_metrics(metrics or "bleu", has_model=True), dict.fromkeys(found, True))


@dataclass(frozen=True)
class ScoreOutput:
    as_json: bool
    intervals: bool
    diagnostics: bool
    per_item: Path | None
    samples: int
    seed: int

    def show(self, scores: "Scores", baseline: "Scores | None" = None) -> None:
        from limner.store.user_files import write_user_file

        summary = dict(scores)
        if self.intervals or baseline:
            summary["signature"] += f"|samples:{self.samples}|seed:{self.seed}"
        if self.intervals:
            summary["intervals"] = scores.intervals(self.samples, self.seed)
        if baseline:
            comparisons = scores.compare(baseline, self.samples, self.seed)
            summary["comparison"] = {name: asdict(each) for name, each in comparisons.items()}
        if self.diagnostics:
            summary["diagnostics"] = scores.diagnostics()
        print(json.dumps(summary) if self.as_json else _table(summary))
        if self.per_item:
            records = (
                {"id": key, "caption": scores.captions[key], **each}
                for key, each in scores.per_item().items()
            )
            write_user_file(self.per_item, "".join(json.dumps(record) + "\n" for record in records).encode())


def _table(summary: dict[str, Any]) -> str:
    from limner.metrics.diagnostics import describe_diagnostics
    from limner.metrics.scores import LABELS

    lines = []
    for name in filter(summary.__contains__, LABELS):
        line = f"{LABELS[name]:<13}{summary[name]:6.1f}"
        if "intervals" in summary:
            line += "  ({:.1f} to {:.1f})".format(*summary["intervals"][name])
        if "comparison" in summary:
            each = summary["comparison"][name]
            line += "  against {baseline:5.1f}: {difference:+5.1f}".format_map(each)
            line += " ({:+.1f} to {:+.1f}), p = {:.3g}".format(*each["interval"], each["p_value"])
        lines.append(line)
    if "diagnostics" in summary:
        lines.append(describe_diagnostics(summary["diagnostics"]))
    return "\n".join([*lines, printable(summary["signature"])])
