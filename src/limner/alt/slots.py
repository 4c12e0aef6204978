"""The places where alt text can be inserted, and how text is spelled in each so that it stays text."""

import html
import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Slot:
    """Where one image's alt text belongs in its document.

    Attributes:
        start: The offset of the image.
        offset: The offset at which the text is inserted, between `before` and `after`.
        escape: Spells the text.
        lock: Why nothing may be inserted, if that is so.
        is_brackets: Whether it is Markdown's `![]()`, which gives `alt=""` as it stands.
        is_in_source: Whether the generator looks for the picture from the document's folder. A browser
            looks from the page's address.
        is_in_json: Whether it lies in a JSON string.
    """

    start: int
    offset: int = 0
    before: str = ""
    after: str = ""
    escape: Callable[[str], str] = str
    lock: str | None = None
    is_brackets: bool = False
    is_in_source: bool = False
    is_in_json: bool = False

    def insertion(self, text: str, is_utf_8: bool = True) -> str:
        escaped = self.escape(" ".join(text.split()))
        if self.escape is as_markdown and not is_utf_8:
            escaped = re.sub(r"[^ -~]", _as_entity, escaped)
        elif not is_utf_8:  # The rest have no entities, and only ASCII is the same in every encoding.
            escaped = unicodedata.normalize("NFKD", escaped).encode("ascii", "ignore").decode()
        whole = self.before + escaped + self.after if text else (self.before.rstrip(" ") + self.after)
        return json.dumps(whole, ensure_ascii=False)[1:-1] if self.is_in_json else whole


def as_attribute(text: str) -> str:
    # ASCII suits a page in any encoding. The others would be read by a template engine or a Markdown table.
    escaped = re.sub(r"[^ -~]|[{}|`$\\]", _as_entity, html.escape(text, quote=False))
    return escaped.replace('"', "&quot;")


def as_markdown(text: str) -> str:
    """Every dialect of Markdown knows the second escapes. Only entities are safe for the rest."""
    escaped = re.sub(r"[<>{}|`~^$]|&(?! )|(?<!\w)@", _as_entity, text)
    return re.sub(r"[\\*\[\]]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", escaped)


def as_parameter(text: str) -> str:
    """A shortcode may or may not escape what it is given, so nothing is left that would need it."""
    return text.translate(str.maketrans('"`<>{}\\|', "''\u2039\u203a()//")).replace("&#", "& #")


def as_hugo_markdown(text: str) -> str:
    """Hugo may show an escape in alt text as it stands, and a quote as "&ldquo;". So none is needed."""
    text = re.sub(r'(?<![^\s(\[])"', "\u201c", text).replace('"', "\u201d")
    text = re.sub(r"-{2,}", "\u2013", text.replace("...", "\u2026"))
    text = re.sub(r"(?<![^\W_])_|_(?![^\W_])", "\uff3f", as_parameter(text))
    return re.sub(r"&(?=\w)", "& ", text).translate(str.maketrans("'[]*~", "\u2019()\u2217\u223c"))


def as_option(text: str) -> str:
    """An option in reStructuredText has no escapes, and a site may pass its sources through Jinja."""
    return re.sub(r"\{(?=[{%#])", "{ ", text)


def as_yaml(text: str) -> str:
    text = as_option(text)
    is_plain = re.fullmatch(r"(?:[^\W\d].*)?", text) and not re.search(r":( |$)| #", text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _as_entity(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"
