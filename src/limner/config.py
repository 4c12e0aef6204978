"""Typed model settings: what `config.json` holds, and the `[model]` table of a recipe."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

PAD, START, END = 0, 1, 2  # the first three token ids of every model
TEXT_WINDOW = 64  # SigLIP's text tower was trained on texts padded to exactly this many tokens.

Kind = Literal["image", "video"]
Probability = Annotated[float, Field(ge=0, lt=1)]


def as_list(value: Any) -> Any:
    """Accept a single number as a list, and the command line's spellings 1,2 and [1, 2]."""
    if not isinstance(value, str):
        return [value] if isinstance(value, int | float) else value
    return [part.strip(" '\"") for part in value.strip("[]").split(",") if part.strip()]


class Settings(BaseModel):
    """Settings cannot be changed, and refuse unknown keys so that a typing slip is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Preprocessing(Settings):
    """How a picture becomes the backbone's input."""

    size: PositiveInt
    # None squashes to size x size. A number scales the short side to it, then crops the centre.
    short_side: PositiveInt | None = None
    resample: Literal["bilinear", "bicubic"] = "bicubic"
    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[float, float, float] = (0.5, 0.5, 0.5)

    @property
    def side_needed(self) -> int:
        """A picture may be decoded with a short side this small, and resize almost as the full one would."""
        return 2 * (self.short_side or self.size)


class BackboneConfig(Settings):
    """Everything that decides the features of a picture."""

    name: str
    revision: str  # a repository's commit, or the SHA-256 of a local folder's weights
    preprocessing: Preprocessing
    grid: PositiveInt = 4  # patches are averaged down to grid x grid cells
    tuned: str | None = None  # after end-to-end training, a digest of the weights in the model's folder


class FeatureWidths(Settings):
    """Sizes of a backbone's outputs."""

    pooled: PositiveInt
    patch: PositiveInt


class TransformerConfig(Settings):
    width: PositiveInt
    feed_forward: PositiveInt
    heads: PositiveInt
    dropout: Probability
    standardize: bool = True  # unit length, then centred and scaled by the training set's statistics
    feature_noise: Annotated[float, Field(ge=0)] = 0.0  # deviation of noise on the features in training
    concepts: Annotated[int, Field(ge=0, le=64)] = 0  # how many of the best concepts it reads and may copy

    @model_validator(mode="after")
    def _width_splits_evenly(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width ({self.width}) must be even and a multiple of heads ({self.heads})")
        return self


class MfeamConfig(TransformerConfig):
    """The defaults are the paper's sizes."""

    architecture: Literal["mfeam"] = "mfeam"
    width: PositiveInt = 512
    feed_forward: PositiveInt = 2048
    heads: PositiveInt = 8
    dropout: Probability = 0.1
    # The pooled embedding, the grid of patches, or both. With both, the window slides over the grid alone.
    features: Literal["pooled", "grid", "both"] = "pooled"
    # With both, training hides the grid of this share of the pictures, since captions alone have no grid.
    grid_dropout: Probability = 0.0
    pooled_features: PositiveInt = 9  # n in eq. 2: how many features the MLP makes of the pooled embedding
    mlp_width: PositiveInt = 1024  # that MLP's hidden width
    encoder_layers: NonNegativeInt = 3
    decoder_layers: PositiveInt = 3  # in each of the two groups
    grouped: bool = True  # False: one plain stack of twice as many layers
    # What an instance layer hands to its relationship layer: its output, that normalised, or what it added.
    guide: Literal["output", "normalized", "change"] = "output"
    self_enhanced: bool = True  # the teacher's module of eq. 4-5
    gamma: Annotated[float, Field(gt=0)] = 0.35  # That module's gain runs from 2 to 3.72 times this.
    sliding_window: Annotated[float, Field(ge=0)] = 1.0  # 1 is the paper's kernel, 0 the identity
    enhance_student: bool = False  # The student runs that module and the window too.

    @model_validator(mode="after")
    def _concepts_have_an_embedding_to_match(self) -> Self:
        if self.concepts and self.features == "grid":
            raise ValueError("concepts need features = pooled or both")
        return self

    @model_validator(mode="after")
    def _features_form_a_grid(self) -> Self:
        if math.isqrt(self.pooled_features) ** 2 != self.pooled_features:
            raise ValueError(f"pooled_features ({self.pooled_features}) must be a square: 1, 4, 9, 16...")
        return self

    @property
    def kind(self) -> Kind:
        return "image"

    @property
    def frames(self) -> int:
        return 1

    @property
    def inputs(self) -> tuple[str, ...]:
        """The backbone features that the model reads."""
        return ("pooled", "grid") if self.features == "both" else (self.features,)


class UatConfig(TransformerConfig):
    """The defaults are the paper's sizes."""

    architecture: Literal["uat"] = "uat"
    width: PositiveInt = 768
    feed_forward: PositiveInt = 3072
    heads: PositiveInt = 8
    dropout: Probability = 0.3
    frames: PositiveInt = 8  # each from the middle of an equal stretch of time
    layers: PositiveInt = 4  # L in eq. 16
    gate: bool = True  # blends each frame's pooled embedding with the mean of its patches
    shared_layers: bool = True  # False: a plain stack, which is the paper's "vanilla transformer"
    channel_attention: bool = True  # False: words attend to the last encoder step only
    channel_residual: bool = False  # adds the channels' mean result to eq. 14; not in the paper
    # How shared layers are told the step. "sinusoids" also adds the positions again at each.
    step_encoding: Literal["learned", "sinusoids"] = "learned"

    @property
    def kind(self) -> Kind:
        return "video"

    @property
    def inputs(self) -> tuple[str, ...]:
        """The backbone features that the model reads."""
        return ("pooled", "mean") if self.gate else ("pooled",)


NetworkConfig = Annotated[MfeamConfig | UatConfig, Field(discriminator="architecture")]


class Decoding(Settings):
    """How captions are searched for and shown."""

    beam: PositiveInt = 5
    max_tokens: PositiveInt = 40  # the longest caption; longer training captions are cut, with a warning
    # A finished caption ranks by its log probability over length ** length_penalty.
    length_penalty: Annotated[float, Field(ge=0)] = 0.0
    no_repeat: bool = False  # refuses captions such as "a dog and a dog"
    style: str | None = None  # one of the tokenizer's; without it, the model picks the style itself
    sentences: bool = False  # shows captions with a capital letter and a full stop
    check: bool = False  # cuts what the picture does not support from captions in no style
    # These write drafts for the check too, beside the default style.
    draft_styles: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    long_style: str | None = None  # It is checked like the default, and the check prefers long captions.
    frame_drafts: bool = False  # A clip's main scene is captioned, and `mfeam` drafts frames of it too.
    names: tuple[str, ...] = ()  # Sentences show these words with their capitals. Training adds its own.


class Subject(Settings):
    """A pet, a product or another thing of the user's own, which a fine-tuned model calls by its name."""

    name: Annotated[str, Field(pattern=r"\S")]
    mention: Annotated[str, Field(pattern=r"\S")]  # as it stands inside a sentence: "Rex the corgi"
    stand_in: Annotated[str, Field(pattern=r"\S")]  # what the general model is to write of: "a corgi"
    nouns: tuple[str, ...]  # the words by which that model may refer to it: "corgi", "dog"

    def by_name_alone(self) -> Self:
        return self.model_copy(update={"mention": self.name})


class ModelConfig(Settings):
    """The `config.json` of a model folder, without its `format_version`."""

    model: NetworkConfig
    network: Literal["student", "teacher"] = "student"  # which of the two networks was stored
    backbone: BackboneConfig
    feature_widths: FeatureWidths
    vocabulary: PositiveInt
    decoding: Decoding
    has_general: bool = False  # It keeps its initial model, for the pictures that are unlike its own.
    subjects: tuple[Subject, ...] = ()  # The scope's arrays know them by their order, so keep it.
    training: dict[str, Any] = Field(default_factory=dict)  # This is a record for people to read.
