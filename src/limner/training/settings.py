"""Every key of a recipe. docs/training.md explains them."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from limner.config import Decoding, NetworkConfig, Probability, Settings
from limner.store.tokenizer import SMALLEST_VOCABULARY


class BackboneSettings(Settings):
    name: str
    revision: str | None = None  # the repository's latest commit, if not given
    grid: PositiveInt = 4


class TextSettings(Settings):
    vocabulary: Annotated[int, Field(ge=SMALLEST_VOCABULARY)] = 10_000  # at most
    normalize: bool = False


class TeacherSettings(Settings):
    mode: Literal["none", "average", "independent"] = "none"
    decay: Probability = 0.999
    ramp: bool = False  # a lower decay early on, so that short runs leave their random start behind
    distillation: Literal["probabilities", "logits"] = "probabilities"
    weight: NonNegativeFloat = 0.1


class TrainSettings(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    batch_size: PositiveInt = 50  # captions
    epochs: PositiveInt = 10
    max_steps: PositiveInt | None = None  # if given, it takes the place of epochs
    learning_rate: PositiveFloat = 5e-4  # at its peak
    schedule: Literal["cosine", "transformer", "constant"] = "cosine"
    warmup_steps: NonNegativeInt = 0
    weight_decay: NonNegativeFloat = 0.0
    label_smoothing: Probability = 0.0
    clip_norm: NonNegativeFloat = 0.0  # 0: no clipping
    validate_every: PositiveInt | None = None  # steps; once an epoch if not given
    save_every: PositiveInt = 500
    store_dtype: Literal["float32", "float16"] = "float32"
    device: str = "auto"


class Recipe(Settings):
    description: str = ""
    backbone: BackboneSettings
    model: NetworkConfig
    text: TextSettings = TextSettings()
    decoding: Decoding = Decoding()
    teacher: TeacherSettings = TeacherSettings()
    train: TrainSettings = TrainSettings()
