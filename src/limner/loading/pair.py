"""The two models of a captioner, one for images and one for videos, and what they can do together."""

import hashlib
import logging
import os
from collections.abc import Sequence

from limner.config import BackboneConfig, Kind
from limner.environment import Engine
from limner.errors import UsageError, require_pytorch
from limner.loading.models import AnyModel, Model, detail_model, open_models
from limner.media.reader import Source, guess_kind
from limner.options import CaptionOptions
from limner.reading.ocr import require_ocr
from limner.store.model_folder import BUILT_IN

log = logging.getLogger(__name__)


class ModelPair:
    """A named model takes every input, and is then both."""

    def __init__(self, image: AnyModel, video: AnyModel) -> None:
        self.image, self.video = image, video
        self.by_kind: dict[Kind, AnyModel] = {"image": image, "video": video}
        # Limner's own models are quick and take no prompt. A vision-language model is slow and takes one.
        self.own_models = {kind: each for kind, each in self.by_kind.items() if isinstance(each, Model)}
        self.is_quick, self.takes_prompts = "image" in self.own_models, not self.own_models
        self.gives_support = image.has_check or video.has_check
        self.batch_size = image.engine.batch_size
        self._warnings: dict[str, object] = {}

    @property
    def backbone(self) -> BackboneConfig | None:
        """The backbone that embeds both images and videos, or None if there is no such one."""
        configs = [each.encoder.config for each in self.own_models.values()]
        return configs[0] if len(configs) == 2 and configs[0] == configs[1] else None

    def own(self, kind: Kind, refusal: str) -> Model:
        if kind not in self.own_models:
            raise UsageError(f"{self.by_kind[kind].name} {refusal}; use a model that Limner trained")
        return self.own_models[kind]

    def check(self, options: CaptionOptions, sources: Sequence[Source] = ()) -> None:
        """Raise UsageError if neither model can follow the options, or none that one of `sources` goes to."""
        if options.detail:
            if not self.image.has_check:
                name = self.image.name
                raise UsageError(f"--detail needs a model with a check, and {name} has none; use mfeam")
            require_pytorch("--detail")
            if options.detail_model is not None:  # Refuse a mistyped one now. Its weights are not loaded.
                detail_model(options.detail_model, self.image.engine)
        if options.read:
            require_ocr()
        refusals = {kind: found for kind in self.by_kind if (found := self.refusal(kind, options))}
        if len(refusals) == len(self.by_kind):
            raise refusals["image"]
        if refusals and sources and all(guess_kind(each) in refusals for each in sources):
            raise next(iter(refusals.values()))

    def refusal(self, kind: Kind, options: CaptionOptions) -> UsageError | None:
        try:
            self.by_kind[kind].check(options)
        except UsageError as error:
            return error
        return None

    def fingerprint(self) -> str:
        """Return the models' names and a digest of their files, which changes when one is retrained."""
        models = {model.name: model.fingerprint() for model in self.by_kind.values()}
        return f"{'+'.join(models)} ({hashlib.sha256(' '.join(models.values()).encode()).hexdigest()[:12]})"

    def warn_once(self, message: str) -> None:
        if self._warnings.setdefault(message, mine := object()) is mine:  # This holds between threads too.
            log.warning("%s", message)


def open_pairs(names: Sequence[str | os.PathLike[str]], engine: Engine) -> dict[str | None, ModelPair]:
    """Return a pair for each name, and under None one that has the first model of each kind."""
    models = open_models(list(dict.fromkeys(names or BUILT_IN.values())), engine)
    image, video = (next((each for each in models if each.kind == kind), models[0]) for kind in BUILT_IN)
    return {None: ModelPair(image, video), **{each.name: ModelPair(each, each) for each in models}}
