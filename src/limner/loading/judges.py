"""Opens the small fitted parts that judge words: a model's probe and its reviewer, and the tagger."""

from functools import cache

from limner.concepts.reviewer import Reviewer
from limner.concepts.tagger import Tagger
from limner.concepts.word_probe import WordProbe
from limner.config import BackboneConfig
from limner.store.model_folder import BUILT_IN, REVIEWER, TAGGER, WORD_PROBE, StoredModel, open_model


def open_probe(model: StoredModel) -> WordProbe:
    """The built-in image model shares its probe with the tagger, so that a picture is measured only once."""
    return _shared_probe() if model.name == BUILT_IN["image"] else WordProbe(model.read_weights(WORD_PROBE))


def open_reviewer(model: StoredModel) -> Reviewer:
    owner = model if (model.folder / REVIEWER).is_file() else open_model(BUILT_IN[model.config.model.kind])
    return Reviewer(owner.read_weights(REVIEWER))


@cache
def open_tagger(backbone: BackboneConfig) -> tuple[Tagger, WordProbe | None]:
    """The tagger's probe reads only the embeddings of the backbone that it was fitted on."""
    owner = open_model(BUILT_IN["image"])
    is_known = (backbone.name, backbone.tuned) == (owner.config.backbone.name, None)
    return Tagger(owner.read_weights(TAGGER)), _shared_probe() if is_known else None


@cache
def _shared_probe() -> WordProbe:
    return WordProbe(open_model(BUILT_IN["image"]).read_weights(WORD_PROBE))
