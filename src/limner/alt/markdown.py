"""Turns Markdown into marked HTML, with what MkDocs, Jekyll, Hugo, Quarto, MyST and MDX add to it."""

import re
from collections.abc import Sequence
from functools import cache, partial
from html import escape, unescape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin

from limner.alt import directives
from limner.alt.marks import LENIENT, MARK, SLOT, Marks
from limner.alt.slots import Slot, as_yaml
from limner.errors import MediaError

_DEEPEST = 60
# An admonition, a tab or a footnote, whose content is indented
_CONTAINER = re.compile(r"(?:!!!|\?\?\?\+?) *\w|===[+!]* +[\"']|(\[\^[^\]\s]+\]:)")
_ALWAYS_RAW = re.compile(r"\s*<(?:[!?]|(?:script|pre|style|textarea)\b)", re.IGNORECASE)
_HOLDS_MARKDOWN = re.compile(r"\smarkdown(?:=[\"']?(?:1|block|span)|[\s>])")
_BLOCK_TAG = re.compile(r"<(/?)(?:div|p|table|center|figure|section|details|ul|ol|dl|aside)[\s>]", re.I)
_REST_OF_TAG = re.compile(r"""(?:"[^"]*+"|'[^']*+'|[^<>])*+(>)?""")
_MARKED_TAG = re.compile(rf"<[\w-]+ {MARK.pattern}")
_ATTRIBUTES = re.compile(r"""\{(?:"[^"]*+"|'[^']*+'|[^{}])*+\}""")
_ATTRIBUTE = re.compile(r"""([\w-]++)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)'|([^\s}]*+))""")
_COLON_FENCE = re.compile(r":{3,} ?\{\w")
_DIRECTIVE = re.compile(rf"\{{([\w=][\w:.-]*)\}}(?:{MARK.pattern})?(.*)")
_OPTION = re.compile(r"\s*:?([\w-]+):(.*)")
_LINE_END = re.compile(r"\r\n|\r|\n|\Z")


def render(marks: Marks, start: int = 0, end: int | None = None) -> str:
    """Return the HTML of a part of the text."""
    marked = marks.marked(start, len(marks.text) if end is None else end, is_html=False)
    if marks.dialect == "mdx":  # There a fence ends a paragraph, however far it is indented.
        marked = re.sub(r"(?m)^[ \t]+(?=```|~~~)", "", marked)
    html = _render(marked, {"marks": marks, "depth": 0})
    return re.sub(rf"({MARK.pattern})<img data-brackets", r"<img \1", html)


def _render(marked: str, env: dict[str, Any]) -> str:
    parser = _parser(env["marks"].dialect)
    env["depth"] += 1
    tokens = parser.parse(marked, env) if env["depth"] < _DEEPEST else None
    # Past its limit, the parser drops text without a word.
    if tokens is None or any(each.level >= _DEEPEST - 1 for each in tokens):
        raise MediaError("its blocks are nested too deeply to read")
    if env["marks"].dialect in LENIENT:
        _keep_html_whole(tokens)
    html: str = parser.renderer.render(tokens, parser.options, env)
    env["depth"] -= 1
    return html


@cache
def _parser(dialect: str) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": _DEEPEST}, renderer_cls=_Renderer).enable("table")
    parser.use(deflist_plugin).use(colon_fence_plugin)
    parser.add_render_rule("colon_fence", _Renderer.fence)
    if dialect == "myst":
        parser.use(myst_block_plugin)
    if dialect == "mdx":
        parser.disable("code")
    interrupts: Any = {"alt": ["paragraph", "reference", "blockquote"]}
    parser.block.ruler.before("table", "container", _container, interrupts)
    parser.block.ruler.at("html_block", _html_block, interrupts)
    blocks = dict(zip(parser.block.ruler.get_active_rules(), parser.block.ruler.getRules(""), strict=True))
    parser.block.ruler.at("colon_fence", partial(_colon_fence, blocks["colon_fence"]), interrupts)
    parser.inline.ruler.before("html_inline", "marked_tag", _marked_tag)
    parser.inline.ruler.after("image", "attributes", _attributes)
    # An address is kept as it was written, since the HTML goes to no browser.
    parser.normalizeLink, parser.validateLink = str, lambda _: True  # type: ignore[method-assign,assignment]
    return parser


def _container(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The plugins for these end one at two blank lines, or drop a footnote that nothing cites."""
    found = _CONTAINER.match(state.src, state.bMarks[start] + state.tShift[start], state.eMarks[start])
    if not found or state.is_code_block(start):
        return False
    if silent:
        return True
    indent, last = state.sCount[start], start + 1
    while last < end and (state.isEmpty(last) or state.sCount[last] > indent):
        last += 1
    state.push("paragraph_open", "p", 1)
    opening = state.push("inline", "", 0)
    opening.content = state.src[found.end() if found[1] else found.start() : state.eMarks[start]]
    opening.children = []
    outer = state.blkIndent, state.lineMax
    inner = min((state.sCount[each] for each in range(start + 1, last) if not state.isEmpty(each)), default=0)
    state.blkIndent, state.lineMax = min(inner, indent + 4), last
    state.md.block.tokenize(state, start + 1, last)
    state.push("paragraph_close", "p", -1)
    (state.blkIndent, state.lineMax), state.line = outer, last
    return True


def _colon_fence(rule: RuleFuncBlockType, state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Only MyST's are fences. Those of mkdocstrings are never closed, and the rest hold plain Markdown."""
    is_myst = _COLON_FENCE.match(state.src, state.bMarks[start] + state.tShift[start])
    return bool(is_myst) and rule(state, start, end, silent)


def _html_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    line = state.src[state.bMarks[start] : state.eMarks[start]]
    holds_markdown = state.env["marks"].dialect == "mdx" or _HOLDS_MARKDOWN.search(line)
    return (not holds_markdown or bool(_ALWAYS_RAW.match(line))) and html_block(state, start, end, silent)


def _keep_html_whole(tokens: Sequence[Token]) -> None:
    """Before CommonMark, a blank line did not end a block of HTML, so what is indented in one is no code."""
    depth = 0
    for token in tokens:
        if depth and token.type == "code_block" and token.content.lstrip().startswith("<"):
            token.type = "html_block"
        if token.type == "html_block":
            for slash in _BLOCK_TAG.findall(token.content):
                depth = max(0, depth - 1) if slash else depth + 1


def _marked_tag(state: StateInline, silent: bool) -> bool:
    """Take an image's tag as a browser would, though it has a stray comma or no space between attributes."""
    if not (opening := _MARKED_TAG.match(state.src, state.pos, state.posMax)):
        return False
    rest = _REST_OF_TAG.match(state.src, opening.end(), state.posMax)
    if not rest or not (rest[1] or "src" in rest[0]):
        return False
    if not silent:
        lock = "" if rest[1] else ' data-lock="its tag does not end where Markdown expects">'
        state.push("html_inline", "", 0).content = opening[0] + rest[0] + lock
    state.pos = rest.end()
    return True


def _attributes(state: StateInline, silent: bool) -> bool:
    """Read the `{alt="text"}` after an image."""
    if silent or state.src[state.pos] != "{" or state.pending.strip():
        return False
    tokens = [each for each in state.tokens[-2:] if each.type != "softbreak"]
    found = _ATTRIBUTES.match(state.src, state.pos, min(state.posMax, state.pos + 4000))
    if not found or not tokens or tokens[-1].type != "image":
        return False
    for each in _ATTRIBUTE.finditer(found[0]):
        name = each[1].lower().removeprefix("fig-").replace("src", "")
        tokens[-1].meta[name] = unescape(each[each.lastindex or 0])
    state.pos = found.end()
    return True


class _Renderer(RendererHTML):
    def paragraph_open(self, *_: Any) -> str:
        return "<hr>"  # A <p> would end the elements that the author opened in it.

    paragraph_close = paragraph_open

    def code_block(self, *_: Any) -> str:
        return "<hr>"

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        values = token.attrs | token.meta
        if alt := token.meta.get("alt") or token.content.strip():
            values["alt"] = alt
        elif "alt" not in token.meta:
            del values["alt"]
        return directives.as_tag("data-brackets", values)

    def html_block(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        html, dialect = tokens[idx].content, env["marks"].dialect
        holds_markdown = dialect in LENIENT or _HOLDS_MARKDOWN.search(html)
        if holds_markdown and ("![" in html or "```" in html) and not _ALWAYS_RAW.match(html):
            return _parser(dialect).renderInline(html, env)
        return html

    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token, marks = tokens[idx], env["marks"]
        found = _DIRECTIVE.fullmatch(token.info.strip())
        name, argument = (found[1], found[4].strip()) if found else ("", "")
        if found and found[2] == SLOT:
            start = marks.slots[int(found[3])].start
            if name != "eval-rst":
                return _image_directive(argument, token.content, start, env)
            from limner.alt import rst

            return rst.render(marks, marks.restored(token.content), start)
        if name == "=html" or (name, argument) == ("raw", "html"):
            return token.content
        if directives.holds_code(name):
            return "<hr>"
        if token.type == "colon_fence" or (directives.holds_prose(name) and marks.dialect != "quarto"):
            return f"<hr>{_render(argument, env)}{_render(token.content, env)}<hr>"
        if name and marks.dialect == "myst":
            return directives.as_unknown(name, _render(token.content, env))
        return "<hr>"


def _image_directive(source: str, content: str, start: int, env: dict[str, Any]) -> str:
    """MyST's options follow the first line, either each with a colon or as YAML between dashes."""
    marks: Marks = env["marks"]
    lines = content.split("\n")
    blank = next((number for number, line in enumerate(lines) if line.strip()), 0)
    is_yaml = lines[0].startswith("---")
    ends = (
        number
        for number, line in enumerate(lines[blank + is_yaml :], blank + is_yaml)
        if (line.startswith("---") if is_yaml else not line.lstrip().startswith(":"))
    )
    count = next(ends, len(lines))
    options = {each[1]: each[2].strip().strip("\"'") for each in map(_OPTION.match, lines[:count]) if each}

    line_end = _line_end(marks.text, start)
    if is_yaml:
        line_end = _line_end(marks.text, line_end.end())
    opening = re.split(r"[\r\n]", marks.text[max(0, start - 200) : start])[-1].rstrip("`~:")
    indent = re.sub(r"[^>\t]", " ", opening.lstrip("\ufeff"))
    before = f"{line_end[0] or chr(10)}{indent}{'' if is_yaml else ':'}alt: "
    lock = "its options follow a blank line" if blank and count > blank else None
    mark = marks.add(Slot(start, line_end.start(), before, "", as_yaml, lock, is_in_source=True))
    caption = _render("\n".join(lines[count + is_yaml :]), env)
    return directives.as_figure(mark, source, options, caption, escape(options.get("target", "")))


def _line_end(text: str, start: int) -> re.Match[str]:
    found = _LINE_END.search(text, start)
    assert found
    return found
