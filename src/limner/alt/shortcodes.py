"""Tells which of Hugo's and Zola's shortcodes, and of Liquid's tags and includes, stand for an image."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PICTURE_NAME = re.compile(r"\.(?:a?png|jpe?g|gif|webp|avif|svgz?|bmp|ico|tiff?|heic|jxl)(?:[?#]|$)", re.I)
_HEAD = re.compile(
    r"\{\{[<%]\s*([\w./-]+)|\{%-?\s*(?:(?:include|render)\s+[\"']?)?([\w./-]+)[\"']?|\{\{\s*(\w+)\("
)
_QUOTED = r""""((?:[^"\\]|\\.)*+)"|'([^']*+)'|`([^`]*+)`"""
_PARAMETER = re.compile(rf"(?:([\w-]++)\s*+(?:=|:(?=\s))\s*+)?(?:{_QUOTED}|([^\s,]++))", re.DOTALL)
_TAIL = re.compile(r"(?:/?[>%]\}\}|-?%\}|\)\s*\}\})\Z")
_CODE = re.compile(r"highlight|comment|(?:^|[-_])code|mermaid|prism|^gist$|^katex$")
_IMAGE = re.compile(r"(?:^|[-_/])(?:figure|fig|img|image|picture|photo|screenshot)(?:$|[-_.]|proc)")
_SOURCES = ("src", "image_path", "image", "img", "path", "file", "url")
_TEXTS = ("alt", "caption", "title", "description", "text")
_USED = re.compile(r"include\.([\w-]+)|\.Get\s+[\"`]?([\w-]+)|\{\{-?\s*(\w+)\s*(?:\||-?\}\})")
_FOLDER = re.compile(r"""\ssrc=["']((?:\{\{ *site\.\w+ *\}\}|[\w./-])*+)\{\{-? *(?:include\.|\.Get )""")
_ALT = re.compile(r"\balt\s*=(.{0,300}?)(?:[\"']\s+[\w-]+\s*=|[\"']\s*/?>|$)", re.DOTALL)


@dataclass(frozen=True)
class Call:
    """A use of a shortcode.

    Attributes:
        parameters: Those without a name are numbered from "0". A variable stands in `{{ }}`.
        end: The offset after the last parameter.
        takes_names: Whether a parameter can be added as ` name="value"`.
    """

    name: str
    parameters: dict[str, str]
    end: int
    is_liquid: bool
    takes_names: bool

    @property
    def closer(self) -> str:
        name = re.escape(self.name)
        return rf"\{{%-?\s*end{name}\s*-?%\}}" if self.is_liquid else rf"\{{\{{[<%]\s*/\s*{name}\s*[>%]\}}\}}"


@dataclass(frozen=True)
class CalledImage:
    source: str
    alt: str | None
    parameter: str = "alt"  # which takes the text
    lock: str | None = None


def parse_call(text: str) -> Call | None:
    """Read one `{{< name a="b" >}}`, `{% name a="b" %}` or `{{ name(a="b") }}`."""
    head, tail = _HEAD.match(text), _TAIL.search(text, max(0, len(text) - 8))
    if not head or not tail or (name := head[head.lastindex or 0]).startswith("/"):
        return None
    parameters: dict[str, str] = {}
    end, is_liquid, has_commas = head.end(), bool(head[2]), bool(head[3]) or "render" in head[0]
    for found in _PARAMETER.finditer(text, head.end(), tail.start()):
        value = found[found.lastindex or 0]
        is_variable = found[1] and found[5] and not head[1] and not PICTURE_NAME.search(value)
        parameters[found[1] or str(len(parameters))] = f"{{{{ {value} }}}}" if is_variable else value
        end = found.end()
    return Call(name, parameters, end, is_liquid, not has_commas and not any(map(str.isdigit, parameters)))


class Shortcodes:
    """What a site's shortcodes do, as far as their templates in `folders` show it."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        self._folders = folders
        self._templates: dict[str, str] = {}

    def holds_code(self, call: Call) -> bool:
        """Whether what stands between the call and its closer is shown as code, or not at all."""
        template = "" if call.is_liquid else self._template(call.name)
        shows_code = ".Inner" in template and re.search(r"<pre\b|\bhighlight\b|\.Highlight", template)
        return bool(_CODE.search(call.name) or shows_code)

    def image_of(self, call: Call) -> CalledImage | None:
        template, given = self._template(call.name), call.parameters
        is_known = "<img" in template
        if not is_known and not _IMAGE.search(call.name):
            return None
        sources = [
            value for name, value in given.items() if name not in _TEXTS and PICTURE_NAME.search(value)
        ]
        sources = [given["src"]] if "src" in given else sources or [given[n] for n in _SOURCES if n in given]
        if not sources and (is_known or "0" not in given):
            return None
        source = sources[0] if sources else given["0"]
        if is_known:
            return _by_template(call, _with_folder(source, template), template)
        if call.name == "figure" and not call.is_liquid and call.takes_names:  # Hugo's own
            return CalledImage(source, given.get("alt") or given.get("caption", given.get("alt")))
        words = [value for name, value in given.items() if name.isdigit()]
        after = words[words.index(source) + 1 :] if source in words else []
        texts = [given[name] for name in _TEXTS if name in given] + [x for x in after if not x.isdigit()]
        lock = f"the template of {call.name} is not in the site, so give it the text by hand"
        return CalledImage(source, " ".join(texts) if texts else None, lock=lock)

    def _template(self, name: str) -> str:
        if name not in self._templates:
            self._templates[name] = ""
            for folder in self._folders:
                for file in (Path(os.path.realpath(folder / each)) for each in (name, f"{name}.html")):
                    if file.is_relative_to(folder) and os.path.isfile(file) and os.access(file, os.R_OK):  # noqa: PTH113
                        self._templates[name] = self._templates[name] or file.read_text("utf-8", "replace")
        return self._templates[name]


def _by_template(call: Call, source: str, template: str) -> CalledImage | None:
    if not (alt := _ALT.search(template)):
        return CalledImage(source, None, lock=f"the template of {call.name} gives it no alt attribute")
    names = _used_in(alt[1])
    if "alt" in _used_in(template):
        names.insert(0, "alt")
    if not names:  # The text is the template's own, or comes from the page.
        return None
    if texts := [call.parameters[name] for name in names if name in call.parameters]:
        return CalledImage(source, max(texts, key=len))
    # A caption or a title that doubles as the alt text would be shown on the page.
    name = next((each for each in names if "alt" in each), None)
    if name and call.takes_names:
        return CalledImage(source, None, name)
    return CalledImage(source, None, lock=f"give {call.name} its parameter {name or names[0]} by hand")


def _with_folder(source: str, template: str) -> str:
    """A template may put a folder before the name that it is given."""
    found = _FOLDER.search(template)
    return found[1] + source if found else source


def _used_in(template: str) -> list[str]:
    names = (found[found.lastindex or 0] for found in _USED.finditer(template))
    return [each for each in names if each not in ("end", "else")]
