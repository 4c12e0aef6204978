"""What the self-contained HTML pages share: their frame, their style and their thumbnails."""

import os
from html import escape

from limner.errors import MediaError
from limner.media.previews import as_data_url, read_preview

_THUMBNAIL_SIDE = 360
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


def whole_page(title: str, body: str) -> str:
    """`title` is text, and `body` is HTML."""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
<h1>{escape(title)}</h1>
{body}</html>
"""


def thumbnail(path: os.PathLike[str] | None) -> str:
    """Return a data: URL of an image or a video's middle frame. If it is empty, browsers show the name."""
    try:
        return as_data_url(read_preview(path or b"", _THUMBNAIL_SIDE))
    except MediaError:
        return "data:,"
