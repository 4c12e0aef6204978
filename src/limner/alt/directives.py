"""What the directives of reStructuredText and MyST hold."""

import re
from collections.abc import Mapping
from html import escape

IMAGES = ("image", "figure", "thumbnail", "image-sg")
_CODE = re.compile(
    r"code|literal|math|mermaid|graphviz|^(?:di)?graph$|doctest|^test|ipython|jupyter|^plot|uml|toctree|prompt|console"
    r"|^(?:highlight|raw|comment|meta|index|include|python|r|julia|ojs|bash|dot)$"
)
_PROSE = re.compile(
    r"(?:admonition|attention|caution|danger|error|hint|important|note|seealso|tip|warning|todo|topic|sidebar"
    r"|margin|container|compound|epigraph|highlights|pull-quote|rubric|centered|only|ifconfig|glossary|hlist"
    r"|(?:list-|flat-)?table|(?:rst-|css)?class|div|dropdown|toggle|collapse|details|panels|tabbed|figure-md"
    r"|subfigure|deprecated|version\w+|exercise|solution|describe|option|function|method|attribute|data"
    r"|(?:group-)?tabs?|(?:tab|grid|card)(?:-.*)?|\w+:\w+|auto\w+)"
)


def holds_code(name: str) -> bool:
    return bool(_CODE.search(name))


def holds_prose(name: str) -> bool:
    return bool(_PROSE.fullmatch(name))


def as_unknown(name: str, html: str) -> str:
    """A site's own directive may show its content as code. So its images are reported, and never changed."""
    return locked(html, f"it is inside the directive {name}, which may show it as code")


def locked(html: str, reason: str) -> str:
    return re.sub(r"(?i)<img [\w-]+", lambda found: f'{found[0]} data-lock="{escape(reason)}"', html)


def as_tag(mark: str, values: Mapping[str, object]) -> str:
    attributes = "".join(f' {name}="{escape(str(value))}"' for name, value in values.items() if name)
    return f"<img {mark}{attributes}>"


def as_figure(mark: str, source: str, options: Mapping[str, str], caption: str, link: str) -> str:
    """`caption` and `link` are HTML."""
    kept = {name: options[name] for name in ("alt", "width", "height") if name in options}
    tag = as_tag(mark, {"src": source, **kept})
    tag = f'<a href="{link}">{tag}</a>' if link else tag
    return f"<figure>{tag}<figcaption>{caption}</figcaption></figure>" if caption else tag
