"""The keys of a recipe, with their defaults and meanings. config.py has those of `model` and `decoding`."""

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
    name: str  # a Hugging Face repository, a folder, timm/ARCHITECTURE.TAG, or tiny-random for smoke tests
    revision: str | None = None  # None takes a SigLIP's pinned commit, and another's latest.
    grid: PositiveInt = 4  # Patches are averaged down to this many cells a side.
    frozen: bool = True  # False trains the backbone too.
    # Of a frozen backbone on a CPU. int8 is faster, and gives the features that captioning sees there.
    cpu_precision: Literal["fp32", "int8"] = "fp32"
    checkpoint_frames: NonNegativeInt = 0  # keeps this many frames' activations at a time; 0 keeps all


class DataSettings(Settings):
    """How the datasets are used. Each list has one value for each source, in the order they are given."""

    # How many times an epoch shows each source, by default once. 0.5 draws a fresh half each time.
    weights: Annotated[tuple[PositiveFloat, ...], BeforeValidator(as_list)] = ()
    # Each source's style, or "none". If none is "none", all teach the default style every other epoch.
    styles: Annotated[tuple[Annotated[str, Field(pattern=r"^[\w-]+$")], ...], BeforeValidator(as_list)] = ()
    media_column: str | None = None  # of tables, if it has an unusual name
    caption_column: str | None = None
    # Validates and rewards each item in its source's style. The self-critical stage then goes on teaching
    # the default and the long style by cross-entropy, so that they do not learn to guess.
    score_in_style: bool = False
    # The share of captions in no style whose subject is replaced by a random concept of its kind, while the
    # features move by the difference of the two text embeddings. That teaches names that no caption has.
    swaps: Probability = 0.0
    # The share of the training files that are shown a second time, as --quality fast sees them.
    fast_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    text_noise: NonNegativeFloat = 1.0  # scales the noise on the features of captions that have no media
    train_items: PositiveInt | None = None  # takes at most this many from each source's train split
    validation_items: PositiveInt | None = None  # takes at most this many from each source's val split
    # With train.keep_init, a small set trains whole, and is scored in this many folds.
    folds: Annotated[int, Field(ge=0, le=20)] = 0


class TextSettings(Settings):
    vocabulary: Annotated[int, Field(ge=SMALLEST_VOCABULARY)] = 10_000  # the most tokens to learn
    new_words: NonNegativeInt = 0  # the most words to add to an initial model's tokenizer
    normalize: bool = False  # lower-cases the captions, tidies their spaces and drops the closing mark
    phrases: bool = False  # " | " in a caption marks where it could stop, and is learned as a token
    american: bool = False  # teaches "gray" for "grey", so that the model keeps to one spelling
    meanings: bool = False  # A new network's words start from their embeddings in the text tower.
    find_names: bool = False  # With train.keep_init, subjects that the captions name are recognised.
    # The names to recognise, in place of those found. The captions may then be in any language.
    names: Annotated[tuple[Annotated[str, Field(pattern=r"\w")], ...], BeforeValidator(as_list)] = ()


class TeacherSettings(Settings):
    # "average" keeps a running average of the student's weights. "independent" trains by cross-entropy.
    mode: Literal["none", "average", "independent"] = "none"
    decay: Probability = 0.999  # of that average. With the ramp, it is at most step / (step + 9).
    ramp: bool = False  # lowers the decay early on, so that a short run's teacher forgets its random start
    # The loss is the squared error of probabilities, summed over the vocabulary, or of logits, averaged.
    # Or it is the Kullback-Leibler divergence, which also heeds the words that the teacher finds unlikely.
    distillation: Literal["probabilities", "logits", "divergence"] = "probabilities"
    weight: NonNegativeFloat = 0.1  # of that loss; 0 leaves plain averaging of the weights
    # An averaged teacher gets model.feature_noise too, in a draw of its own. A strong weight needs this.
    noise: bool = False


class StageSettings(Settings):
    """The keys that each of the two stages sets separately."""

    batch_size: PositiveInt  # for each process
    epochs: NonNegativeInt  # 0 leaves the stage out.
    # Takes the place of epochs. train.max_steps also bounds self_critical.epochs, so a trial stays short.
    max_steps: NonNegativeInt | None = None
    learning_rate: PositiveFloat  # the rate at the peak of the schedule
    # How the rate goes on after the warm-up. "transformer" is the inverse square root.
    schedule: Literal["cosine", "transformer", "constant"]
    warmup_steps: NonNegativeInt = 0  # The rate rises linearly over these.
    validate_every: PositiveInt | None = None  # in steps; None is an epoch, and at least 50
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
    # A small set gets as many further epochs as it takes to reach this. Setting epochs or max_steps turns
    # an inherited value off.
    min_steps: NonNegativeInt = 0
    label_smoothing: Probability = 0.0
    keep_init: bool = False  # The initial model goes on captioning pictures unlike the training ones.
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    accumulate: PositiveInt = 1  # batches in a step
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: NonNegativeFloat = 0.0  # 0 turns clipping off
    save_every: PositiveInt = 500  # steps between saves, besides those at validations
    log_every: PositiveInt = 50  # steps between lines of log.jsonl
    tensorboard: bool = False  # also logs for TensorBoard, which needs that extra
    store_dtype: Literal["float32", "float16"] = "float32"  # float16 halves the stored model.
    device: str = "auto"
    # "auto" is what `accelerate launch` was given, or else fp32.
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    workers: NonNegativeInt = 0  # threads that read the coming steps' files


class SelfCriticalSettings(StageSettings):
    """The keys of the self-critical stage. If `weights` is empty, `data.weights` applies."""

    batch_size: PositiveInt = 30  # counts items
    epochs: NonNegativeInt = 0
    learning_rate: PositiveFloat = 5e-6
    schedule: Literal["cosine", "transformer", "constant"] = "constant"
    weights: Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(as_list)] = ()  # 0 leaves a source out.
    beam: PositiveInt = 5  # how many captions are written and rewarded for each item
    baseline: Literal["mean", "greedy"] = "mean"  # their mean reward, or the greedy caption's
    teacher_weight: NonNegativeFloat = 0.005  # of distillation in this stage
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
    description: str = ""  # opens the model card
    license: str = "unknown"  # for the model card, as the Hugging Face hub spells it
    init: str | None = None  # As --init. That model supplies the backbone and model keys that are left out.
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
