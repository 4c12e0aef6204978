"""Read a list of captions that was saved as one piece of text, as pandas and NumPy print it."""

import ast
import json
import re
import warnings

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_VALUE = re.compile(rf"{_STRING}|\.\.\.|None|nan|null|<NA>")
# Python and JSON put commas between the values. NumPy puts only spaces and line breaks.
_VALUES = rf"\s*+(?:(?:np\.str_\({_STRING}\)|u{_STRING}|{_VALUE.pattern})\s*+,?\s*+)*"
_LIST = re.compile(rf"(?:(?:array|list)\()?\[(?P<values>{_VALUES})\](?:(?:,\s*dtype=[^)]+)?\))?")
_TUPLE = re.compile(rf"\((?P<values>{_STRING},\s*+(?:{_STRING},?\s*+)*+)\)")
_OPENINGS = ("[", "(", "array(", "list(")


def printed_list(text: str) -> list[str] | None:
    """Return the captions in text such as ['a dog', 'a puppy'], or None if it is not such a list."""
    if not text.startswith(_OPENINGS):
        return None
    match = _LIST.fullmatch(text) or _TUPLE.fullmatch(text)
    if not match:
        if text.startswith(("['", '["')) and text.endswith("...") and "]" not in text:
            raise _shortened(text)
        return None
    values = _VALUE.findall(match["values"])
    if values and not any(map(_is_string, values)):  # Text such as [...] holds no caption to take out.
        return None
    if "..." in values:
        raise _shortened(text)
    try:
        return [_unquote(value) if _is_string(value) else "" for value in values]
    except (ValueError, SyntaxError):
        return None


def _is_string(value: str) -> bool:
    return value.startswith(("'", '"'))


def _unquote(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    # Only JSON escapes a slash, or spells an emoji as two halves.
    if literal.startswith('"') and re.search(r"\\/|\\ud[89ab]", literal):
        return str(json.loads(literal, strict=False))
    with warnings.catch_warnings(action="ignore"):
        return str(ast.literal_eval(literal))


def _shortened(text: str) -> TypeError:
    return TypeError(f"the list {text:.40} was shortened with '...' when it was printed; save it in full")
