"""Works out the addresses that templates and JSX spell with constants. Nothing is ever run."""

import re
from collections.abc import Mapping
from typing import Any

from limner.alt.marks import MARK, NOTHING, SLOT, Marks

_STRING = r"""(?:"([^"]*)"|'([^']*)'|`([^`$]*)`)"""
_SITE_ADDRESS = re.compile(
    r"(?:\$?\.?site\.|config\.)?(?:base_?url|base|site_?url|root_?url|github\.(?:base)?url)|site\.url", re.I
)
# These make an address of a path from the top of the site.
_FROM_TOP = (
    "relative_url|absolute_url|url|(?:rel|abs)(?:Lang)?URL|useBaseUrl|withBase|get_url|pathto|asset_path|link"
)
_UNCHANGED = ("escape", "uri_escape", "safe", "safeURL", "strip", "e")
_CALL = re.compile(
    rf"(\w+)[\s(]+(?:'static',\s*|\"static\",\s*)?(?:\w+=)?{_STRING}(?:, *1)?\)?(?:\.default)?"
)
_IMPORT = re.compile(rf"^import +(\w+) +from +{_STRING}", re.MULTILINE)


def imports_of(mdx: str) -> dict[str, str]:
    return {found[1]: found[found.lastindex or 0] for found in _IMPORT.finditer(mdx)}


def evaluated(marked: str, marks: Marks, variables: Mapping[str, Any]) -> str | None:
    """Return an attribute's value, or None if it is known only when the site is built."""
    pieces = MARK.split(marked)
    address = pieces[0]
    for kind, number, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        value = "" if kind in (SLOT, NOTHING) else _value(marks.expressions[int(number)][1], variables)
        if value is None:
            return None
        address = _joined(_joined(address, value), text)
    return address


def _joined(start: str, end: str) -> str:
    return start + end.lstrip("/") if start.endswith("/") else start + end


def _value(expression: str, variables: Mapping[str, Any]) -> str | None:
    head, *filters = (each.strip() for each in expression.strip("{}%<>-~ \t\r\n").split("|"))
    value = _term(head, variables)
    for name, _, argument in (each.partition(":") for each in filters):
        other = _term(argument.strip(), variables)
        if value is None:
            break
        if re.fullmatch(_FROM_TOP, name):
            value = _from_top(value)
        elif name in ("prepend", "append") and other is not None:
            value = _joined(other, value) if name == "prepend" else _joined(value, other)
        elif name not in _UNCHANGED:
            return None
    return value


def _term(text: str, variables: Mapping[str, Any]) -> str | None:
    if found := re.fullmatch(_STRING, text):
        return found[found.lastindex or 0]
    if _SITE_ADDRESS.fullmatch(text):
        return "/"
    if found := _CALL.fullmatch(text):
        name, path = found[1], found[found.lastindex or 0]
        if name in ("static", "url_for"):  # Django's and Flask's
            return f"/static/{path}"
        if name in ("require", "ref", "relref"):
            return path
        return _from_top(path) if re.fullmatch(_FROM_TOP, name) else None
    if found := re.fullmatch(r"(link|post_url) +([^{}]+)", text):
        return _from_top(found[2] if found[1] == "link" else f"_posts/{found[2]}")
    value: Any = variables
    for name in text.split("."):
        if isinstance(value, Mapping):
            value = value.get(name)
        elif name != "src":  # An imported picture is an object in some generators.
            return None
    return value if isinstance(value, str) else None


def _from_top(path: str) -> str:
    return path if "://" in path else "/" + path.lstrip("/")
