"""Read a recipe from TOML, with what it extends and the user's overrides."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from limner.config import MfeamConfig, UatConfig
from limner.datasets.files import decode_text
from limner.errors import DataError, UsageError, first_line
from limner.store.model_folder import open_model
from limner.training.settings import Recipe

BUILT_IN_RECIPES = Path(__file__).parent.parent / "recipes"


def recipe_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN_RECIPES.glob("*.toml"))


@dataclass(frozen=True)
class Request:
    """A recipe as it was asked for, with the user's own keys apart from the built-in ones beneath them."""

    label: str  # as the user gave it
    name: str  # of the built-in recipe that it is or extends, or ""
    built_in: dict[str, Any]
    given: list[dict[str, Any]]  # the keys of each file, and then the overrides

    @property
    def keys(self) -> dict[str, Any]:
        return reduce(_override, self.given, self.built_in)

    @property
    def init(self) -> str | None:
        return self.keys.get("init")

    def base_keys(self) -> dict[str, Any]:
        """Return the built-in keys with the initial model's backbone, and its sizes where they set none."""
        if not self.init:
            return self.built_in
        initial = open_model(str(self.init))
        model = initial.config.model
        asked = self.keys.get("model.architecture")
        if asked not in (None, model.architecture):
            raise UsageError(
                f"{initial.name}: it has model.architecture = {model.architecture}, and the recipe {asked}"
            )
        backbone = initial.config.backbone.model_dump(include={"name", "revision", "grid"})
        return (
            dict(flatten(model.model_dump(), "model.")) | self.built_in | dict(flatten(backbone, "backbone."))
        )

    def recipe(self, base_keys: dict[str, Any]) -> Recipe:
        """Lay the user's keys over `base_keys`, and check the result."""
        return _validate(self.label, reduce(_override, self.given, base_keys))


def read_request(recipe: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Request:
    """Read a built-in recipe or a TOML file. `overrides` has dotted keys, like "train.epochs"."""
    files = _read_files(os.fspath(recipe), Path(), ())
    built_in = {name: keys for name, keys in files if name in recipe_names()}
    given = [keys for name, keys in files if name not in built_in] + [dict(flatten(overrides or {}))]
    return Request(str(recipe), next(reversed(built_in), ""), reduce(_override, built_in.values(), {}), given)


def load_recipe(recipe: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read and check a recipe as a new run has it."""
    request = read_request(recipe, overrides)
    return request.recipe(request.base_keys())


def _validate(recipe: str, keys: Mapping[str, Any]) -> Recipe:
    architecture = keys.get("model.architecture")
    if architecture not in ("mfeam", "uat"):
        raise UsageError(f"{recipe}: model.architecture must be 'mfeam' or 'uat', or come from `extends`")
    known = list(_known_keys(MfeamConfig if architecture == "mfeam" else UatConfig))
    for key in keys:
        if key not in known:
            same_ending = [each for each in known if each.endswith("." + key.rpartition(".")[2])]
            nearest = (same_ending or difflib.get_close_matches(key, known, n=1, cutoff=0))[0]
            raise UsageError(f"{recipe}: unknown key {key}; the nearest is {nearest}")
    try:
        return Recipe.model_validate(_nest(keys))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"] if part != architecture)
        value = f" = {keys[key]!r}" if key in keys else ""
        parts = [recipe, key + value, problem["msg"].removeprefix("Value error, ")]
        raise UsageError(": ".join(filter(None, parts))) from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, str]:
    """Parse KEY=VALUE pairs. The values stay strings until the recipe converts them to its types."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--set {assignment}: expected KEY=VALUE, such as train.epochs=5")
        overrides[key] = value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value
    return overrides


def flatten(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every value in nested tables with its dotted key."""
    for key, value in tables.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _read_files(recipe: str, folder: Path, extended_by: tuple[Path, ...]) -> list[tuple[str, dict[str, Any]]]:
    """Return the name and the keys of all that a recipe extends, and last its own."""
    path = BUILT_IN_RECIPES / f"{recipe}.toml" if recipe in recipe_names() else folder / recipe
    if not path.is_file():
        raise UsageError(f"{recipe}: no such recipe; give a TOML file or one of {', '.join(recipe_names())}")
    if path.resolve() in extended_by:
        raise UsageError(f"{path}: the recipe extends itself")
    try:
        keys = dict(flatten(tomllib.loads(decode_text(path.read_bytes(), path))))
    except DataError:
        raise UsageError(f"{path}: not a text file; save the recipe as TOML in UTF-8") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: not valid TOML ({first_line(error)})") from None
    if "extends" not in keys:
        return [(recipe, keys)]
    extended = _read_files(str(keys.pop("extends")), path.parent, (*extended_by, path.resolve()))
    return [*extended, (recipe, keys)]


def _override(keys: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if changes.get("backbone.name") not in (None, keys.get("backbone.name")):
        # The revision is a commit of the backbone that is being replaced.
        keys = {key: value for key, value in keys.items() if key != "backbone.revision"}
    if "train.epochs" in changes:  # Whoever names a number of epochs gets that many.
        keys = {key: value for key, value in keys.items() if key != "train.min_steps"}
    return keys | changes


def _known_keys(network: type[BaseModel]) -> Iterator[str]:
    for table, field in Recipe.model_fields.items():
        settings = network if table == "model" else field.annotation
        if isinstance(settings, type) and issubclass(settings, BaseModel):
            yield from (f"{table}.{key}" for key in settings.model_fields)
        else:
            yield table


def _nest(keys: Mapping[str, Any]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for key, value in keys.items():
        table, _, name = key.rpartition(".")
        (tables.setdefault(table, {}) if table else tables)[name] = value
    return tables
