"""Build one self-contained HTML page with the scores, and thumbnails of the best and worst items."""

import base64
import io
import os
from collections.abc import Sequence
from html import escape

from limner.datasets import Item
from limner.errors import MediaError
from limner.media.reader import read_media
from limner.metrics import Scores
from limner.metrics.diagnostics import describe_diagnostics
from limner.metrics.scores import LABELS

_ITEMS_AT_EACH_END = 12
_REFERENCES_SHOWN = 5
_THUMBNAIL = (360, 240)
_RANKED_BY = (
    "cider",
    "spice",
    "meteor",
    "rouge_l",
    "bleu_4",
    "siglip",
    "names_subject",
    "chair_s",
)  # The first one computed is used.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.45 system-ui, sans-serif }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.5rem .25rem 0; text-align: right; border-bottom: 1px solid #8884 }
th:first-child { text-align: left }
.items { display: grid; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr)); gap: 1.5rem }
figure { margin: 0 }
img { display: block; width: 100%; height: 12rem; object-fit: contain; background: #8882 }
figcaption { margin-top: .4rem }
small, ul { opacity: .75; font-size: .85rem }
small { display: block }
ul { margin: .3rem 0; padding-left: 1.1rem }
"""


def report_page(title: str, scores: Scores, items: Sequence[Item], samples: int, seed: int) -> str:
    metric = next(name for name in _RANKED_BY if name in scores)
    value_of = {key: values[metric] for key, values in scores.per_item().items()}
    ranked = sorted(
        items, key=lambda item: value_of[item.id], reverse=metric != "chair_s"
    )  # It counts faults.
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
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
<h1>{escape(title)}</h1>
<table>
<tr><th>Metric</th><th>Score</th><th>95% interval</th></tr>
{rows}</table>
<p>{scores["items"]:,} items: {describe_diagnostics(scores.diagnostics())}.
<small><code>{escape(scores["signature"])}|samples:{samples}|seed:{seed}</code></small></p>
{galleries}</html>
"""


def _figure(item: Item, caption: str, value: float) -> str:
    name = escape(item.media or item.id)
    references = "".join(f'<li dir="auto">{escape(text)}</li>' for text in item.captions[:_REFERENCES_SHOWN])
    return (
        f'<figure><img alt="{name}" src="{_thumbnail(item.source)}"><figcaption>'
        f'<strong dir="auto">{escape(caption)}</strong><small>{value:.1f} · {name}</small>'
        f'<ul aria-label="References">{references}</ul></figcaption></figure>\n'
    )


def _thumbnail(path: os.PathLike[str] | None) -> str:
    """Return a data: URL of an image or a video's middle frame. If it is empty, browsers show the name."""
    try:
        [picture] = read_media(path or b"").frames
    except MediaError:
        return "data:,"
    picture.thumbnail(_THUMBNAIL)
    picture.info.clear()  # Drop the original's metadata, because the page may be shared.
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
