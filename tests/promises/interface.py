"""What users' programs may rely on, a line for each fact. Run this file to add today's to interface.txt."""

import dataclasses
import inspect
import re
from functools import cached_property
from pathlib import Path

import click

import limner
from limner.cli import app
from limner.config import MfeamConfig, UatConfig
from limner.server.app import build_app
from limner.server.settings import ServerSettings
from limner.training.recipes import recipe_names
from limner.training.settings import Recipe

PROMISED = Path(__file__).with_name("interface.txt")


def promised():
    return set(PROMISED.read_text().splitlines())


def current():
    return {*_python(), *_commands(), *_routes(), *_recipes()}


def shown():
    """Leave out the Python names that the manual does not show. They may change freely."""
    root = Path(__file__).parents[2]
    pages = [root / "README.md", *root.glob("docs/guides/*.md"), *root.glob("docs/reference/*.md")]
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", " ".join(map(Path.read_text, pages)), re.DOTALL))
    members = set(re.findall(r"[.`](\w+)", code))
    arguments = {*members, *re.findall(r"(\w+)=", code), *re.findall(r"--(\w+)", re.sub(r"\b-", "_", code))}

    def is_shown(line):
        if not (found := re.match(r"python (\w+)(?:\.(\w+))?(?:\(\) takes (\w+)( in place)?)?", line)):
            return True
        owner, member, argument, place = found.groups()
        if owner in ("CaptionJob", "CaptionOptions") and (member or argument) in arguments:
            return owner == "CaptionJob" or not place  # The manual gives options only by name.
        return (not member or member in members) and (not argument or bool(place) or argument in arguments)

    return set(filter(is_shown, current()))


def _python():
    for name in limner.__all__:
        value = getattr(limner, name)
        yield f"python {name}"
        if not inspect.isclass(value):
            yield from _call(name, value)
            continue
        ours = [each for each in value.__mro__ if each.__module__.startswith("limner")]
        yield from (f"python {name} is a {each.__name__}" for each in ours[1:])
        if dataclasses.is_dataclass(value):
            yield from (f"python {name}.{each.name}" for each in _public(dataclasses.fields(value)))
        if name in ("CaptionJob", "CaptionOptions", "SegmentLengths"):  # the classes that users construct
            yield from _call(name, value)
        for member, found in (pair for each in ours for pair in vars(each).items() if pair[0][0] != "_"):
            if inspect.isfunction(found):
                yield from _call(f"{name}.{member}", found)
            elif isinstance(found, property | cached_property):
                yield f"python {name}.{member}"


def _public(fields):
    return [each for each in fields if not each.name.startswith("_")]


def _call(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    parameters = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
    yield f"python {name}() needs {[each.name for each in parameters if each.default is each.empty]}"
    for place, each in enumerate(parameters):
        yield f"python {name}() takes {each.name}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"python {name}() takes {each.name} in place {place}"


def _commands():
    for name, command in app.commands.items():
        yield f"command {name} needs {[each.opts[0] for each in command.params if each.required]}"
        for option in (each for each in command.params if isinstance(each, click.Option)):
            for flag in option.opts + option.secondary_opts:
                yield f"command {name} {flag}" + ("" if option.is_flag else " VALUE")
                yield from (f"command {name} {flag}={each}" for each in getattr(option.type, "choices", ()))


def _routes():
    schema = build_app({}, ServerSettings()).openapi()
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            yield f"route {method} {path}"
            yield from (f"route {method} {path} takes {each['name']}" for each in route.get("parameters", ()))
    for name, shape in schema["components"]["schemas"].items():
        if "ValidationError" not in name:  # FastAPI's own
            yield from (f"answer {name}.{key}" for key in shape["properties"])


def _recipes():
    yield from (f"recipe {name}" for name in recipe_names())
    for table, field in Recipe.model_fields.items():
        kinds = [MfeamConfig, UatConfig] if table == "model" else [field.annotation]
        keys = [f"{table}.{key}" for kind in kinds for key in getattr(kind, "model_fields", ())]
        yield from (f"recipe key {key}" for key in keys or [table])


if __name__ == "__main__":
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(promised() | shown())))
