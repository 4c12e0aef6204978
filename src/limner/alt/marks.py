"""Prepares a document for its parser, which says what it means but not where each part stands.

All that looks like an image gets a numbered mark, and the marks that the parser then finds on real images are
the places to fill. Each piece of a template becomes a numbered word, so that no parser trips over it.
"""

import html
import re
import secrets
from bisect import bisect_right
from dataclasses import replace
from functools import cached_property

from limner.alt.shortcodes import Call, Shortcodes, parse_call
from limner.alt.slots import Slot, as_attribute, as_hugo_markdown, as_markdown, as_parameter

_PREFIX = f"limner{secrets.token_hex(6)}"  # No document holds this.
SLOT, VALUE, LOGIC, NOTHING = "svln"  # an image; a template's output; its "if" or "for"; a comment or code
MARK = re.compile(rf"{_PREFIX}([svln])(\d+)x")
_LONGEST_EXPRESSION = 4000

_TEMPLATE = r"(?P<template>\{\{!--|\{\{|\{%|\{#|<%|<\?(?=php|=))"
_TAG = r"(?P<tag><(?i:img|amp-img|area|input)(?=[\s/>{]))"
_NO_ADDRESS = r"(?<!\]\()(?!(?<=\]: )<\w+/)"  # as in ![](<img/a b.png>)
_COMPONENT = (
    r"(?P<component><(?:(?:[A-Z][A-Za-z]{0,30})?Image|Img|Picture|Figure|Screenshot|Photo)(?=[\s/>]))"
)
_MARKDOWN = (
    r"\\[\\!]|(?P<brackets>!\[)|(?P<jsx>(?<==)\{(?![{%])|\{(?=\.\.\.\w))"
    r"|(?P<directive>(?<=```|~~~|:::) ?\{(?:image|figure|thumbnail|eval-rst)\})"
)
_MDX = r"(?P<script>(?<==)\{|\{(?=/\*|`))|(?P<export>^export )"
_OPENERS = {
    "html": re.compile(f"{_TEMPLATE}|{_TAG}"),
    "mdx": re.compile(f"{_MDX}|{_MARKDOWN}|{_TEMPLATE}|{_COMPONENT}|{_NO_ADDRESS}{_TAG}", re.MULTILINE),
    "markdown": re.compile(f"{_MARKDOWN}|{_TEMPLATE}|{_NO_ADDRESS}{_TAG}"),
}
_CLOSERS = {"{{!--": r"--\}\}", "{{": r"\}\}", "{%": r"%\}", "{#": r"#\}", "<%": "%>", "<?": r"\?>"}
_COMMENT = re.compile(r"\{#|\{\{!|\{\{-? ?/\*|<%#|\{/\*")
_LOGIC = re.compile(
    r"\{%(?!-?\s*(?:include|render|trans|translate|t|link|static|post_url|url|asset_path)\s)|<%(?![=-])"
    r"|\{\{[-~]?\s*(?:[#/^]|(?:if|else|end|with|range)\b|\$\w+\s*:?=)"
)
_BRACES = r"\{[^{}]*+\}"
for _ in range(4):
    _BRACES = rf"\{{(?:[^{{}}]++|{_BRACES})*+\}}"
_BALANCED = re.compile(_BRACES)
_LITERAL = re.compile(r"\{`(?:[^`\\]++|\\.)*+`\}", re.DOTALL)
_IMAGE_END = re.compile(r"[ \t]*\](?:\((?:[^()]++|\([^()]*+\))*+\)|\[[^\[\]]*+\])(\{[^{}]*+(?=\}))?")
# Python-Markdown, kramdown and Pandoc take an address with spaces, and markdown-it one with a size after it.
_LOOSE_ADDRESS = re.compile(r"([^\[\]\n]*+\]\()([^()<>{}\"'\n=]*+)(?:(?<= )=\d*x\d*)?\)")
_GRID_TABLE = re.compile(r"^[ \t]*\+[-=:+]+\+[ \t\r]*(?:\n[ \t]*[|+].*)+", re.MULTILINE)


class Marks:
    """The marks of one text, and what each stands for.

    Args:
        text: A document, or a notebook's cell.
        dialect: Of its Markdown, as a `Site` names it.
        shortcodes: Those of the document's site.
    """

    def __init__(self, text: str, dialect: str, shortcodes: Shortcodes) -> None:
        self.text, self.dialect, self._shortcodes = text, dialect, shortcodes
        self.slots: list[Slot] = []
        self.expressions: list[tuple[int, str]] = []  # the offset and the text of each
        self._closers: dict[str, tuple[int, re.Match[str] | None]] = {}
        self._is_raw = False

    def add(self, slot: Slot) -> str:
        self.slots.append(slot)
        return f"{_PREFIX}{SLOT}{len(self.slots) - 1}x"

    @cached_property
    def line_starts(self) -> list[int]:
        """The offset of each line, as docutils counts them."""
        return [0, *(found.end() for found in re.finditer("\r\n|[\r\n\x1c-\x1e\x85\u2028\u2029]", self.text))]

    @cached_property
    def line_end(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def restored(self, marked: str) -> str:
        """Return the text as the document has it."""
        return MARK.sub(lambda found: "" if found[1] == SLOT else self.expressions[int(found[2])][1], marked)

    def marked(self, start: int, end: int, is_html: bool) -> str:
        """Return a part of the text with its marks."""
        openers = _OPENERS["html" if is_html else "mdx" if self.dialect == "mdx" else "markdown"]
        pieces = []
        while found := openers.search(self.text, start, end):
            new, after = self._replacement(found, is_html) or (found[0], found.end())
            pieces += [self.text[start : found.start()], new]
            start = after
        return "".join([*pieces, self.text[start:end]])

    def _replacement(self, found: re.Match[str], is_html: bool) -> tuple[str, int] | None:
        """Return what takes the place of the text that starts here, and where that text ends."""
        start, end = found.span()
        match found.lastgroup:
            case "tag" | "component":
                slot = self._unless_in_grid(Slot(start, end, ' alt="', '"', as_attribute))
                if found.lastgroup == "component":
                    is_known = found[0].endswith(("Image", "Img", "Picture"))
                    lock = None if is_known else f"{found[0]}> may not take alt, so give it the text by hand"
                    return (
                        f"<img {self.add(replace(slot, lock=lock, is_in_source=True))} data-component ",
                        end,
                    )
                return f"{found[0]} {self.add(slot)} ", end
            case "brackets":
                return self._brackets(start, end)
            case "directive":  # Its slot is completed once the directive has been parsed.
                return found[0] + self.add(Slot(start)), end
            case "template":
                return self._template(found, is_html)
            case "jsx" | "script":
                whole = _LITERAL.match(self.text, start) or _BALANCED.match(self.text, start)
                if whole and "```" not in whole[0]:
                    return self._word(start, whole.end()), whole.end()
            case "export":
                closer = self._next(r"\n\s*?\n|\n *(?:```|~~~)|\Z", end)
                return closer and (self._word(start, closer.start()), closer.start())
        return None

    def _brackets(self, start: int, end: int) -> tuple[str, int]:
        escape = as_hugo_markdown if self.dialect == "hugo" else as_markdown
        slot = Slot(start, end, escape=escape, is_brackets=True, is_in_source=True)
        if self.dialect in ("quarto", "pandoc"):  # What stands in the brackets would be shown as a caption.
            name = "fig-alt" if self.dialect == "quarto" else "alt"
            if not (tail := _IMAGE_END.match(self.text, end)):
                slot = replace(slot, lock=f"give it {name} by hand")
            else:
                before, after = (f' {name}="', '"') if tail[1] else (f'{{{name}="', '"}')
                slot = replace(slot, offset=tail.end(), before=before, after=after, escape=as_attribute)
        mark = self.add(self._unless_in_grid(slot))
        loose = _LOOSE_ADDRESS.match(self.text, end)
        if loose and " " in loose[2] and (self.dialect in LENIENT or " " not in loose[2].strip()):
            return f"{mark}![{loose[1]}<{loose[2].strip()}>)", loose.end()
        return f"{mark}![", end

    def _template(self, found: re.Match[str], is_html: bool) -> tuple[str, int] | None:
        start, opener = found.start(), found[0]
        if not (closer := self._next(_CLOSERS[opener], found.end())):
            return None
        end = closer.end()
        if end - start > _LONGEST_EXPRESSION and (opener != "<?" or not is_html):
            return None
        text = self.text[start:end]
        if not _is_expression(text, is_html):
            return None
        if not (call := parse_call(text)):
            return self._word(start, end), end
        if call.name in ("raw", "endraw", "verbatim", "endverbatim"):
            self._is_raw = not call.name.startswith("end")
            return "", end
        if self._is_raw or self.text[start - 1 : start] == "`":
            return self._word(start, end), end
        if self._shortcodes.holds_code(call) and (last := self._next(call.closer, end)):
            return self._word(start, last.end(), NOTHING), last.end()
        return self._image_of(call, start) or self._word(start, end), end

    def _image_of(self, call: Call, start: int) -> str | None:
        """Return the HTML that a shortcode stands for, if that is an image."""
        if not (image := self._shortcodes.image_of(call)):
            return None

        def value(text: str) -> str:
            pieces = re.split(r"(\{\{[^{}]*\}\})", text)
            return "".join(
                self._word_for(start, each) if "{{" in each else as_attribute(each) for each in pieces
            )

        slot = Slot(start, start + call.end, f' {image.parameter}="', '"', as_parameter, image.lock)
        alt = "" if image.alt is None else f' alt="{value(image.alt)}"'
        tag = f'<img {self.add(slot)} src="{value(image.source)}"{alt}>'
        if link := call.parameters.get("link"):
            tag = f'<a href="{value(link)}">{tag}</a>'
        caption = html.escape(" ".join(call.parameters.get("title", "").split()))
        # A tag at the start of a line would open a block of HTML.
        return f"{self._word(start, start, NOTHING)}<figure>{tag}<figcaption>{caption}</figcaption></figure>"

    def _word(self, start: int, end: int, kind: str | None = None) -> str:
        return self._word_for(start, self.text[start:end], kind)

    def _word_for(self, start: int, text: str, kind: str | None = None) -> str:
        kind = kind or (NOTHING if _COMMENT.match(text) else LOGIC if _LOGIC.match(text) else VALUE)
        self.expressions.append((start, text))
        return f"{_PREFIX}{kind}{len(self.expressions) - 1}x"

    def _next(self, pattern: str, start: int) -> re.Match[str] | None:
        """The answer is kept, so that a thousand openers without a closer cost one search."""
        searched_from, found = self._closers.get(pattern, (len(self.text) + 1, None))
        if start < searched_from or (found and found.start() < start):
            found = re.compile(pattern).search(self.text, start)
            self._closers[pattern] = start, found
        return found

    def _unless_in_grid(self, slot: Slot) -> Slot:
        is_inside = self.dialect in ("quarto", "pandoc") and bisect_right(self._grids, slot.start) % 2
        return replace(slot, lock=IN_GRID) if is_inside else slot

    @cached_property
    def _grids(self) -> list[int]:
        return [edge for found in _GRID_TABLE.finditer(self.text) for edge in found.span()]


LENIENT = ("mkdocs", "kramdown", "pandoc", "quarto")  # These are older than CommonMark, and take more.
IN_GRID = "text would break the columns of its table"


def _is_expression(text: str, is_html: bool) -> bool:
    """Tell a template's braces from those of a formula, a style sheet or two samples of code."""
    if is_html:
        return text.startswith("<") or not re.search("</(?:script|style)", text, re.IGNORECASE)
    if text.startswith(("{{<", "{{%")):
        return "```" not in text and "{{" not in text[2:]
    if text.startswith("{%"):  # A parameter may hold Markdown.
        text = re.sub(r"""=(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')""", "", text)
    return not re.search(r"`|~~~|\n[ \t\r]*\n|^\{#\S", text)
