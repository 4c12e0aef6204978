"""What a run took from the built-in recipes and models. It keeps that, since a release may change them."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

from limner.store.model_folder import BUILT_IN
from limner.training.recipes import Request, flatten, load_recipe, recipe_names
from limner.training.settings import MAY_CHANGE_ON_RESUME

log = logging.getLogger(__name__)

_NETWORK = ("model.", "backbone.")  # An initial model supplies the keys of these tables.


@dataclass(frozen=True)
class Origin:
    """The field names are stored in the state file, so they must not change.

    Attributes:
        recipe: The built-in recipe that the run used or extended, or "". None if that is not known.
        keys: The keys of that recipe and of the initial model, on which the user's own are laid. If the
            recipe is not known, they are all the keys of the run, and a batch size is that of a whole step.
        model: The built-in model that the run began from, if any.
        moments: Whether a caption with a start and an end describes only that part of its video.
    """

    recipe: str | None
    keys: dict[str, Any]
    model: str | None
    moments: bool = True


def find_origin(request: Request, stored: Origin | None) -> Origin:
    """Return a stored run's own origin if the request names the same built-in recipe, and else today's."""
    if not stored:
        return Origin(
            request.name, request.base_keys(), request.init if request.init in BUILT_IN.values() else None
        )
    if stored.recipe == request.name:
        return stored
    keys = _recover_keys(request, stored.keys) if stored.recipe is None else None
    return replace(stored, recipe=request.name, keys=request.base_keys() if keys is None else keys)


def _recover_keys(request: Request, stored: dict[str, Any]) -> dict[str, Any] | None:
    """Take a run's keys for those of the built-in recipe that is asked for, unless another is closer."""
    if not request.name:
        return {key: value for key, value in stored.items() if key.startswith(_NETWORK)}
    ignored = (*request.given_keys, *MAY_CHANGE_ON_RESUME)
    compared = [
        key for key in stored if key not in ignored and not (request.init and key.startswith(_NETWORK))
    ]
    differences = {}
    for name in recipe_names():
        theirs = dict(flatten(load_recipe(name).model_dump(mode="json")))
        if theirs["model.architecture"] == stored["model.architecture"]:
            differences[name] = [key for key in compared if theirs[key] != stored[key]]
    changed = differences.get(request.name)
    if changed is None or len(changed) > min(map(len, differences.values())):
        return None
    if changed:
        own = ", ".join(f"{key} = {stored[key]}" for key in changed)
        log.warning("The run goes on as it began, which differs from today's %s: %s", request.name, own)

    keys = {key: value for key, value in request.built_in.items() if key in MAY_CHANGE_ON_RESUME} | stored
    batches = request.recipe(keys).train.accumulate * int(os.environ.get("WORLD_SIZE", "1"))
    return keys | {key: max(1, stored[key] // batches) for key in stored if key.endswith(".batch_size")}
