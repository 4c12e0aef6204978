"""The keys of a recipe, with their types and defaults. docs/reference/recipes.md explains each one."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from limner.config import Decoding, NetworkConfig, Probability, Settings, as_list
from limner.store.tokenizer import SMALLEST_VOCABULARY

MAY_CHANGE_ON_RESUME = (
    *("description", "license", "init", "backbone.revision", "backbone.checkpoint_frames"),
    *("train.device", "train.precision", "train.workers", "train.accumulate"),
    *("train.save_every", "train.log_every", "train.tensorboard"),
    *("train.batch_size", "self_critical.batch_size"),  # the size of a whole step is compared instead
)


NO_STYLE = "none"  # In data.styles, it marks the sources that teach the default style. No others then do.


class BackboneSettings(Settings):
    name: str
    revision: str | None = None  # None takes the repository's latest commit
    grid: PositiveInt = 4
    frozen: bool = True
    cpu_precision: Literal["fp32", "int8"] = "fp32"  # applies only to a frozen backbone
    checkpoint_frames: NonNegativeInt = 0  # keeps this many frames' activations at a time; 0 keeps all


class DataSettings(Settings):
    """How the datasets are used. Each list has one value for each source, in the order they are given."""

    weights: Annotated[tuple[PositiveFloat, ...], BeforeValidator(as_list)] = ()
    styles: Annotated[tuple[Annotated[str, Field(pattern=r"^[\w-]+$")], ...], BeforeValidator(as_list)] = ()
    media_column: str | None = None  # of tables, if it has an unusual name
    caption_column: str | None = None
    score_in_style: bool = False  # validates and rewards each item in its source's style
    swaps: Probability = 0.0  # the share of captions in no style that try another concept as their subject
    fast_share: Annotated[float, Field(ge=0, le=1)] = (
        0.0  # of the items, also shown as --quality fast sees them
    )
    text_noise: NonNegativeFloat = 1.0
    train_items: PositiveInt | None = None  # takes at most this many from each source's train split
    validation_items: PositiveInt | None = None  # takes at most this many from each source's val split
    folds: Annotated[int, Field(ge=0, le=20)] = (
        0  # A small set trains whole, and is scored in this many folds.
    )


class TextSettings(Settings):
    vocabulary: Annotated[int, Field(ge=SMALLEST_VOCABULARY)] = 10_000  # the most tokens to learn
    new_words: NonNegativeInt = 0  # the most words to add to an initial model's tokenizer
    normalize: bool = False
    phrases: bool = False  # " | " in a caption marks where it could stop, and is learned as a token
    american: bool = False  # teaches "gray" for "grey", so that the model keeps to one spelling
    find_names: bool = False  # With train.keep_init, subjects that the captions name are recognised.
    names: Annotated[tuple[Annotated[str, Field(pattern=r"\w")], ...], BeforeValidator(as_list)] = ()


class TeacherSettings(Settings):
    mode: Literal["none", "average", "independent"] = "none"
    decay: Probability = 0.999
    ramp: bool = False  # lowers the decay early on, so that a short run's teacher forgets its random start
    distillation: Literal["probabilities", "logits"] = "probabilities"
    weight: NonNegativeFloat = 0.1


class StageSettings(Settings):
    """The keys that each of the two stages sets separately."""

    batch_size: PositiveInt
    epochs: NonNegativeInt
    max_steps: NonNegativeInt | None = None  # if given, it takes the place of epochs
    learning_rate: PositiveFloat  # the rate at the peak of the schedule
    schedule: Literal["cosine", "transformer", "constant"]
    warmup_steps: NonNegativeInt = 0
    validate_every: PositiveInt | None = None  # counts steps; None validates once an epoch
    patience: PositiveInt | None = None  # the stage ends after this many validations without a gain

    @property
    def runs(self) -> bool:
        return bool(self.epochs if self.max_steps is None else self.max_steps)


class TrainSettings(StageSettings):
    """The keys of the cross-entropy stage, and those that apply to the whole run."""

    batch_size: PositiveInt = 50  # counts captions
    epochs: NonNegativeInt = 10
    learning_rate: PositiveFloat = 5e-4
    schedule: Literal["cosine", "transformer", "constant"] = "cosine"
    min_steps: NonNegativeInt = 0  # A small set gets as many further epochs as it takes to reach this.
    label_smoothing: Probability = 0.0
    keep_init: bool = False  # The initial model goes on captioning pictures unlike the training ones.
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    accumulate: PositiveInt = 1
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: NonNegativeFloat = 0.0  # 0 turns clipping off
    save_every: PositiveInt = 500
    log_every: PositiveInt = 50
    tensorboard: bool = False
    store_dtype: Literal["float32", "float16"] = "float32"
    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    workers: NonNegativeInt = 0


class SelfCriticalSettings(StageSettings):
    """The keys of the self-critical stage. If `weights` is empty, `data.weights` applies."""

    batch_size: PositiveInt = 30  # counts items
    epochs: NonNegativeInt = 0
    learning_rate: PositiveFloat = 5e-6
    schedule: Literal["cosine", "transformer", "constant"] = "constant"
    weights: Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(as_list)] = ()
    beam: PositiveInt = 5
    baseline: Literal["mean", "greedy"] = "mean"
    teacher_weight: NonNegativeFloat = 0.005
    collapse: Annotated[float, Field(gt=0, le=1)] = 0.2  # the run ends if CIDEr falls by this fraction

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
    license: str = "unknown"  # for the model card, as the Hugging Face hub spells it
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

    @model_validator(mode="after")
    def _keys_have_what_they_need(self) -> Self:
        if (self.data.swaps or self.decoding.check) and not (self.model.concepts and self.backbone.frozen):
            raise ValueError("data.swaps and decoding.check need model.concepts and a frozen backbone")
        if self.decoding.check and not (self.decoding.sentences and self.text.normalize):
            raise ValueError(
                "decoding.check reads English sentences; set decoding.sentences and text.normalize"
            )
        if self.data.fast_share and not self.backbone.frozen:
            raise ValueError("data.fast_share needs a frozen backbone")
        if self.text.american and not self.text.normalize:
            raise ValueError("text.american needs text.normalize")
        if self.data.folds == 1:
            raise ValueError("data.folds must be at least 2, or 0 to hold some items out for good")
        if self.text.names and not (self.init and self.train.keep_init and self.backbone.frozen):
            raise ValueError("text.names needs --init, train.keep_init and a frozen backbone")
        if self.data.score_in_style and not self.data.styles:
            raise ValueError("data.score_in_style needs data.styles")
        return self
