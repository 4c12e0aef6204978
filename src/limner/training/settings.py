"""Every key of a recipe. docs/recipes.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from limner.config import Decoding, NetworkConfig, Probability, Settings
from limner.store.tokenizer import SMALLEST_VOCABULARY


def _as_list(value: Any) -> Any:
    """On the command line a list is 1,2 or [1, 2]."""
    if not isinstance(value, str):
        return [value] if isinstance(value, int | float) else value
    return [part.strip(" '\"") for part in value.strip("[]").split(",") if part.strip()]


class BackboneSettings(Settings):
    name: str
    revision: str | None = None  # the repository's latest commit, if not given
    grid: PositiveInt = 4
    frozen: bool = True
    cpu_precision: Literal["fp32", "int8"] = "fp32"  # of a frozen backbone
    checkpoint_frames: NonNegativeInt = 0  # keep this many frames' activations at a time; 0 keeps all


class DataSettings(Settings):
    """The lists have a value for each source, in order."""

    weights: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_as_list)] = ()
    styles: Annotated[tuple[Annotated[str, Field(pattern=r"^[\w-]+$")], ...], BeforeValidator(_as_list)] = ()
    text_noise: NonNegativeFloat = 1.0
    train_items: PositiveInt | None = None  # at most, from each source's train split
    validation_items: PositiveInt | None = None  # at most, from each source's val split


class TextSettings(Settings):
    vocabulary: Annotated[int, Field(ge=SMALLEST_VOCABULARY)] = 10_000  # at most
    new_words: NonNegativeInt = 0  # at most, added to an initial model's tokenizer
    normalize: bool = False


class TeacherSettings(Settings):
    mode: Literal["none", "average", "independent"] = "none"
    decay: Probability = 0.999
    ramp: bool = False  # a lower decay early on, so that short runs leave their random start behind
    distillation: Literal["probabilities", "logits"] = "probabilities"
    weight: NonNegativeFloat = 0.1


class StageSettings(Settings):
    """What each of the two stages has its own value for."""

    batch_size: PositiveInt
    epochs: NonNegativeInt
    max_steps: NonNegativeInt | None = None  # if given, it takes the place of epochs
    learning_rate: PositiveFloat  # at its peak
    schedule: Literal["cosine", "transformer", "constant"]
    warmup_steps: NonNegativeInt = 0
    validate_every: PositiveInt | None = None  # steps; once an epoch if not given
    patience: PositiveInt | None = None  # validations without a gain before the stage ends

    @property
    def runs(self) -> bool:
        return bool(self.epochs if self.max_steps is None else self.max_steps)


class TrainSettings(StageSettings):
    """The cross-entropy stage, and what holds for the whole run."""

    batch_size: PositiveInt = 50  # captions
    epochs: NonNegativeInt = 10
    learning_rate: PositiveFloat = 5e-4
    schedule: Literal["cosine", "transformer", "constant"] = "cosine"
    label_smoothing: Probability = 0.0
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    accumulate: PositiveInt = 1
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: NonNegativeFloat = 0.0  # 0: no clipping
    save_every: PositiveInt = 500
    log_every: PositiveInt = 50
    tensorboard: bool = False
    store_dtype: Literal["float32", "float16"] = "float32"
    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    workers: NonNegativeInt = 0


class SelfCriticalSettings(StageSettings):
    batch_size: PositiveInt = 30  # items
    epochs: NonNegativeInt = 0
    learning_rate: PositiveFloat = 5e-6
    schedule: Literal["cosine", "transformer", "constant"] = "constant"
    weights: Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(_as_list)] = ()  # else data.weights
    beam: PositiveInt = 5
    baseline: Literal["mean", "greedy"] = "mean"
    teacher_weight: NonNegativeFloat = 0.005
    collapse: Annotated[float, Field(gt=0, le=1)] = 0.2  # the share of validation CIDEr whose loss ends it

    @model_validator(mode="after")
    def _beams_can_differ_from_their_baseline(self) -> Self:
        if self.beam == 1:
            raise ValueError("beam must be at least 2, for one beam is its own baseline")
        return self

    @model_validator(mode="after")
    def _some_source_is_left(self) -> Self:
        if self.weights and not any(self.weights):
            raise ValueError("weights leaves every source out")
        return self


class Recipe(Settings):
    description: str = ""
    init: str | None = None
    backbone: BackboneSettings
    model: NetworkConfig
    data: DataSettings = DataSettings()
    text: TextSettings = TextSettings()
    decoding: Decoding = Decoding()
    teacher: TeacherSettings = TeacherSettings()
    train: TrainSettings = TrainSettings()
    self_critical: SelfCriticalSettings = SelfCriticalSettings()

    @model_validator(mode="after")
    def _there_is_something_to_do(self) -> Self:
        if not self.train.runs and not (self.init and self.self_critical.runs):
            raise ValueError("a run with no cross-entropy steps needs --init and a self-critical stage")
        return self
