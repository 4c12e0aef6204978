"""Read a recipe from TOML, with what it extends and the user's overrides."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from limner.config import MfeamConfig, UatConfig
from limner.datasets.files import decode_text
from limner.errors import DataError, UsageError, first_line
from limner.store.model_folder import StoredModel, open_model
from limner.training.settings import Recipe

BUILT_IN_RECIPES = Path(__file__).parent.parent / "recipes"


def recipe_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN_RECIPES.glob("*.toml"))


def load_recipe(
    recipe: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None, earlier: bool = False
) -> Recipe:
    """Read and check a built-in recipe or a TOML file. `overrides` has dotted keys, like "train.epochs".

    With `earlier`, the names of built-in recipes and models mean what they did in the first release.
    """
    keys = _override(_read_keys(os.fspath(recipe), Path(), (), earlier), dict(flatten(overrides or {})))
    if keys.get("init"):
        keys = _with_initial_keys(keys, open_model(str(keys["init"]), earlier))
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
        parts = [str(recipe), key + value, problem["msg"].removeprefix("Value error, ")]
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


def _with_initial_keys(keys: dict[str, Any], initial: StoredModel) -> dict[str, Any]:
    """Take the initial model's sizes and backbone for the keys that the recipe does not set."""
    model = initial.config.model
    asked = keys.get("model.architecture")
    if asked not in (None, model.architecture):
        raise UsageError(
            f"{initial.name}: it has model.architecture = {model.architecture}, and the recipe {asked}"
        )
    backbone = initial.config.backbone.model_dump(include={"name", "revision", "grid"})
    return dict(flatten({"model": model.model_dump(), "backbone": backbone})) | keys


def _read_keys(recipe: str, folder: Path, extended_by: tuple[Path, ...], earlier: bool) -> dict[str, Any]:
    path = BUILT_IN_RECIPES / f"{recipe}.toml" if recipe in recipe_names() else folder / recipe
    if earlier and recipe in recipe_names() and (BUILT_IN_RECIPES / "earlier" / path.name).is_file():
        path = BUILT_IN_RECIPES / "earlier" / path.name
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
        return keys
    return _override(
        _read_keys(str(keys.pop("extends")), path.parent, (*extended_by, path.resolve()), earlier), keys
    )


def _override(keys: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if changes.get("backbone.name") not in (None, keys.get("backbone.name")):
        keys.pop("backbone.revision", None)  # that revision is a commit of the backbone being replaced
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
