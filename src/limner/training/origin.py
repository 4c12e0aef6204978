"""What a run took from the built-in recipes and models. It keeps that, since a release may change them."""

import logging
import os
from dataclasses import dataclass
from typing import Any, Self

from limner.store.model_folder import BUILT_IN
from limner.training.recipes import Request
from limner.training.settings import MAY_CHANGE_ON_RESUME, Recipe

log = logging.getLogger(__name__)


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

    @classmethod
    def of(cls, request: Request) -> Self:
        model = request.init if request.init in BUILT_IN.values() else None
        return cls(request.name, request.base_keys(), model)

    def resolve(self, request: Request) -> Recipe:
        """Return the recipe that is asked for. The run's own built-in one means what it did at the start."""
        if self.recipe == request.name:
            return request.recipe(self.keys)
        architecture = self.keys.get("model.architecture")
        if self.recipe is not None or request.keys.get("model.architecture", architecture) != architecture:
            return request.recipe(request.base_keys())  # It is another, which the run's identity refuses.

        free = {key: value for key, value in request.built_in.items() if key in MAY_CHANGE_ON_RESUME}
        keys = free | self.keys
        batches = request.recipe(keys).train.accumulate * int(os.environ.get("WORLD_SIZE", "1"))
        keys |= {key: max(1, value // batches) for key, value in self.keys.items() if "batch_size" in key}
        todays = request.built_in.items()
        changed = [key for key, value in todays if keys.get(key, value) != value == request.keys.get(key)]
        if own := ", ".join(f"{key} = {keys[key]}" for key in changed):
            log.warning("The run goes on as it began, which differs from today's %s: %s", request.name, own)
        return request.recipe(keys)
