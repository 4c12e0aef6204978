"""Build one self-contained HTML page with the scores, and thumbnails of the best and worst items."""

from collections.abc import Sequence
from html import escape

from limner.datasets import Item
from limner.metrics import Scores
from limner.metrics.diagnostics import describe_diagnostics
from limner.metrics.scores import LABELS
from limner.reports.html import thumbnail, whole_page
from limner.text import without_place

_ITEMS_AT_EACH_END = 12
_REFERENCES_SHOWN = 5
# The first of these that was computed is used.
_RANKED_BY = ("cider", "spice", "meteor", "rouge_l", "bleu_4", "siglip", "names_subject", "chair_s")


def report_page(title: str, scores: Scores, items: Sequence[Item], samples: int, seed: int) -> str:
    metric = next(name for name in _RANKED_BY if name in scores)
    value_of = {key: values[metric] for key, values in scores.per_item().items()}
    counts_faults = metric == "chair_s"
    ranked = sorted(items, key=lambda item: value_of[item.id], reverse=not counts_faults)
    best = ranked[: min(_ITEMS_AT_EACH_END, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][::-1][:_ITEMS_AT_EACH_END]
    galleries = "".join(
        f'<h2>{heading} by {LABELS[metric]}</h2>\n<div class="items">\n'
        + "".join(_figure(item, scores.captions[item.id], value_of[item.id]) for item in chosen)
        + "</div>\n"
        for heading, chosen in (("Best", best), ("Worst", worst))
        if chosen
    )
    rows = "".join(
        f'<tr><th scope="row">{LABELS[name]}</th><td>{scores[name]:.1f}</td>'
        f"<td>{low:.1f} to {high:.1f}</td></tr>\n"
        for name, (low, high) in scores.intervals(samples, seed).items()
    )
    body = f"""<table>
<tr><th>Metric</th><th>Score</th><th>95% interval</th></tr>
{rows}</table>
<p>{scores["items"]:,} items: {describe_diagnostics(scores.diagnostics())}.
<small><code>{escape(scores["signature"])}|samples:{samples}|seed:{seed}</code></small></p>
{galleries}"""
    return whole_page(title, body)


def _figure(item: Item, caption: str, value: float) -> str:
    name = escape(without_place(item.media or item.id))
    references = "".join(f'<li dir="auto">{escape(text)}</li>' for text in item.captions[:_REFERENCES_SHOWN])
    return (
        f'<figure><img alt="{name}" src="{thumbnail(item.source)}"><figcaption>'
        f'<strong dir="auto">{escape(caption)}</strong><small>{value:.1f} · {name}</small>'
        f'<ul aria-label="References">{references}</ul></figcaption></figure>\n'
    )
