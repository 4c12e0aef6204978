"""Reads a client's JSON schema as a form for Limner to fill in.

A schema is accepted only if every caption would fit it, so that a request is refused before any work is done.
"""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from limner.captions import Caption
from limner.server.errors import HTTPError

Schema = dict[str, Any]
KEYWORDS = 5
_MOST_KEYWORDS, _MOST_CHOICES = 100, 200
_DEEPEST = 8  # References may go in a circle.

# The keys of a caption's record that can be asked for, with their types, and other names in common use.
_TYPES = {
    "caption": "string",
    "keywords": "array",
    "support": "number",
    "confidence": "number",
    "form": "string",
    "kind": "string",
    "text": "string",
    "model": "string",
}
_OTHER_NAMES = {"description": "caption", "alt_text": "caption", "tags": "keywords"}
_REMARKS = {
    "$schema",
    "$id",
    "$comment",
    "$defs",
    "definitions",
    "title",
    "description",
    "default",
    "examples",
}
_TYPE_NAMES = {"string": "a string", "number": "a number", "array": "an array of strings"}


@dataclass(frozen=True)
class Field:
    """One property of a schema.

    Attributes:
        name: What the schema calls it.
        key: What a caption's record calls it.
        may_be_null: Whether null may stand in for a value that the model does not give.
        most: The most characters of a caption, or the most keywords.
        choices: The keywords to choose from.
        may_be_empty: Whether the list of keywords may have none.
    """

    name: str
    key: str
    may_be_null: bool = False
    most: int | None = None
    choices: tuple[str, ...] = ()
    may_be_empty: bool = True

    def value(self, record: dict[str, Any]) -> Any:
        value = record.get(self.key)
        if value is None and not self.may_be_null:
            if self.key != "text":
                raise self.refusal(record["model"])
            return ""  # The picture has no text.
        if value == [] and not self.may_be_empty:
            raise _refusal(f"no keyword fits the picture; leave out the minItems of {self.name!r}")
        if value is None or self.most is None or len(value) <= self.most:
            return value
        if self.key == "keywords":
            return value[: self.most]
        return textwrap.shorten(value, self.most, placeholder="") or value[: self.most]

    def refusal(self, model: str) -> HTTPError:
        return _refusal(f"{model} gives no {self.key}; leave out {self.name!r}, or let it be null")


@dataclass(frozen=True)
class Form:
    """The fields of a picture. With `list_name`, the answer holds a list of them, one for each picture."""

    fields: tuple[Field, ...]
    list_name: str | None = None

    def field(self, key: str) -> Field | None:
        return next((each for each in self.fields if each.key == key), None)

    def fill(self, captions: Sequence[Caption]) -> dict[str, Any]:
        records = [each.to_record() for each in captions]
        filled = [{field.name: field.value(record) for field in self.fields} for record in records]
        return {self.list_name: filled} if self.list_name is not None else filled[0]


def default_form(pictures: int) -> Form:
    """The form of `json_object`."""
    fields = tuple(Field(key, key, may_be_null=True) for key in ("caption", "keywords", "support"))
    return Form(fields, "pictures" if pictures > 1 else None)


def read_form(root: Schema, pictures: int) -> Form:
    properties = _properties(root, root)
    name, first = next(iter(properties.items()))
    first = _resolved(first, root)[0]
    if first.get("type") == "array" and "properties" in _resolved(first.get("items", {}), root)[0]:
        _check_rules(first, name, "items", "minItems", "maxItems")
        if len(properties) > 1:
            raise _refusal(f"a list of pictures, such as {name!r:.80}, must be the schema's only property")
        if pictures and not _bound(first, "minItems", 0) <= pictures <= _bound(first, "maxItems", pictures):
            raise _refusal(f"{name!r:.80} has no room for exactly {pictures} pictures")
        return Form(_fields(_properties(first["items"], root), root), name)
    form = Form(_fields(properties, root))
    if pictures > 1:
        raise _refusal(
            f"the schema is of one picture, and {pictures} were sent; "
            "send one, or ask for an object whose only property is a list of them"
        )
    return form


def _properties(given: Any, root: Schema) -> Schema:
    schema = _resolved(given, root)[0]
    properties, required = schema.get("properties"), schema.get("required", [])
    if schema.get("type", "object") != "object" or not isinstance(properties, dict) or not properties:
        raise _refusal(f"the schema must be an object with properties, from among {', '.join(_TYPES)}")
    _check_rules(schema, "the schema", "properties", "required", "additionalProperties")
    if not isinstance(required, list) or not all(isinstance(each, str) for each in required):
        raise _refusal("required must be a list of names")
    return properties | {name: {} for name in required if name not in properties}


def _fields(properties: Schema, root: Schema) -> tuple[Field, ...]:
    fields = tuple(_field(name, schema, root) for name, schema in properties.items())
    if sum(each.key == "keywords" for each in fields) > 1:
        raise _refusal("a picture has one list of keywords; ask for it once")
    return fields


def _field(name: str, given: Any, root: Schema) -> Field:
    key = _OTHER_NAMES.get(name.lower(), name.lower())
    if key not in _TYPES:
        raise _refusal(f"Limner cannot fill {name!r:.80}; it can fill {', '.join(_TYPES)}")
    schema, may_be_null = _resolved(given, root)
    if schema.get("type", _TYPES[key]) != _TYPES[key]:
        raise _refusal(f"{name!r} must be {_TYPE_NAMES[_TYPES[key]]}")
    field = Field(name, key, may_be_null or "type" not in schema)
    if key == "keywords":
        return _with_keyword_rules(field, schema, root)
    if key == "caption":
        _check_rules(schema, name, "maxLength", *["minLength"] * (_bound(schema, "minLength", 0) <= 1))
        return replace(field, most=max(1, int(_bound(schema, "maxLength", 10**6))))
    is_share = _bound(schema, "minimum", 0) <= 0 and _bound(schema, "maximum", 1) >= 1
    names_both_kinds = key == "kind" and {"image", "video"} <= set(_choices(schema, name))
    _check_rules(schema, name, *["minimum", "maximum"] * is_share, *["enum"] * names_both_kinds)
    return field


def _with_keyword_rules(field: Field, schema: Schema, root: Schema) -> Field:
    items = _resolved(schema.get("items", {}), root)[0]
    if items.get("type", "string") != "string":
        raise _refusal(f"{field.name!r} must be {_TYPE_NAMES['array']}")
    fewest = _bound(schema, "minItems", 0)
    _check_rules(schema, field.name, "items", "maxItems", "uniqueItems", *["minItems"] * (fewest <= 1))
    _check_rules(items, field.name, "enum")
    most = int(min(_bound(schema, "maxItems", KEYWORDS), _MOST_KEYWORDS))
    return replace(field, most=max(0, most), choices=_choices(items, field.name), may_be_empty=not fewest)


def _choices(schema: Schema, name: str) -> tuple[str, ...]:
    choices = schema.get("enum", [])
    if not isinstance(choices, list) or not all(isinstance(each, str) for each in choices):
        raise _refusal(f"the enum of {name!r} must be a list of strings")
    # A vocabulary would divide an entry at "|" and tidy its spaces, and then it would not be in the enum.
    if any(not 0 < len(each) <= 200 or "|" in each or each != " ".join(each.split()) for each in choices):
        raise _refusal(f"the enum of {name!r} must hold short, plain words, without | or extra spaces")
    if len(choices) > _MOST_CHOICES:
        raise _refusal(f"the enum of {name!r} may have at most {_MOST_CHOICES} entries")
    return tuple(choices)


def _resolved(schema: Any, root: Schema) -> tuple[Schema, bool]:
    """Follow references within the schema, and take null out of a union. Say too whether it was there."""
    may_be_null = False
    for _ in range(_DEEPEST):
        if not isinstance(schema, dict):
            break
        if (
            isinstance(types := schema.get("type"), list)
            and len(others := [each for each in types if each != "null"]) == 1
        ):
            schema, may_be_null = schema | {"type": others[0]}, may_be_null or "null" in types
        if (
            link := next((key for key in ("$ref", "anyOf", "oneOf", "allOf") if key in schema), None)
        ) is None:
            return schema, may_be_null
        options = [_referred(schema[link], root)] if link == "$ref" else schema[link]
        if not isinstance(options, list) or not all(isinstance(each, dict) for each in options):
            break
        if len(others := [each for each in options if each.get("type") != "null"]) != 1:
            break
        may_be_null = may_be_null or len(options) > 1
        schema = {key: value for key, value in schema.items() if key != link} | others[0]
    raise _refusal("each part of the schema must have one type, or that type and null")


def _referred(reference: Any, root: Schema) -> Any:
    try:
        start, *steps = reference.split("/")
        return reduce(dict.__getitem__, steps, {"#": root}[start])
    except (AttributeError, KeyError, TypeError):
        raise _refusal(f"the $ref {reference!r:.80} names no part of this schema") from None


def _bound(schema: Schema, rule: str, default: float) -> float:
    if not isinstance(value := schema.get(rule, default), int | float) or not abs(value) < 2**63:
        raise _refusal(f"{rule} must be a number")
    return value


def _check_rules(schema: Schema, name: str, *known: str) -> None:
    if unknown := [rule for rule in schema if rule not in {"type", *_REMARKS, *known}]:
        raise _refusal(
            f"Limner cannot promise to keep the rule {unknown[0]!r:.40} of {name:.80}; leave it out"
        )


def _refusal(cause: str) -> HTTPError:
    return HTTPError(400, f"json_schema: {cause}")
