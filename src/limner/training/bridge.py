"""Make up backbone features for captions that have no picture, so that a model can train on them.

A linear map takes a caption's text embedding to the features, and noise imitates the map's errors.
The map is stored with the model, so that a later run with few pictures, or none, can use it.
"""

import logging
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.config import Kind
from limner.encoder.images import unit_length
from limner.errors import DataError
from limner.store.feature_cache import read_features
from limner.store.model_folder import BUILT_IN, TEXT_BRIDGE, StoredModel, open_model
from limner.training.samples import Sample, SampleBuilder, evenly_spaced

log = logging.getLogger(__name__)

_PAIRS_TO_BEAT_A_STORED_MAP = 2000
_MOST_PAIRS = 4000  # shared equally among the sources, so that a large, narrow one does not dominate
_FEWEST_PAIRS = 3
_FEWEST_OF_A_KIND = 50
_NOISE_DIRECTIONS = 512
_PENALTIES = np.logspace(-2, 3, 11)


class TextBridge(nn.Module):
    """The map, as NAME_weight, NAME_bias, NAME_item_noise and NAME_frame_noise for each feature."""

    def __init__(self, arrays: Mapping[str, np.ndarray], names: Sequence[str], frames: int) -> None:
        super().__init__()
        self.names = _mapped(names)
        self.frames = frames
        for key, values in arrays.items():
            self.register_buffer(key, torch.tensor(values, dtype=torch.float32))

    def forward(self, text: Tensor, noise: float) -> dict[str, Tensor]:
        """Map text embeddings [items, width] to features, each [items, frames, feature width]."""
        text = functional.normalize(text)[:, None]
        directions = self._part(self.names[0], "item_noise").shape[0]
        # One draw serves every feature, because their errors are correlated in real pictures too.
        for_item = noise * torch.randn(len(text), 1, directions, device=text.device)
        for_frame = noise * torch.randn(len(text), self.frames, directions, device=text.device)
        return {
            name: text @ self._part(name, "weight")
            + self._part(name, "bias")
            + for_item @ self._part(name, "item_noise")
            + for_frame @ self._part(name, "frame_noise")
            for name in self.names
        }

    def _part(self, name: str, part: str) -> Tensor:
        return self.get_buffer(f"{name}_{part}")


def build_bridge(train: Sequence[Sample], builder: SampleBuilder, initial: StoredModel | None) -> TextBridge:
    """Fit the map on the captioned media or, if there are few of those, reuse a stored model's map."""
    model = builder.recipe.model
    pairs = [sample for sample in train if sample.kind != "text"]
    # An item's captions are embedded as one text, so the map is best fitted on items with a like number.
    has_several = {len(sample.captions) > 1 for sample in train if sample.kind == "text"}
    alike = [sample for sample in pairs if (len(sample.captions) > 1) in has_several]
    pairs = alike if len(alike) >= _PAIRS_TO_BEAT_A_STORED_MAP else pairs
    if len(pairs) < _PAIRS_TO_BEAT_A_STORED_MAP:
        for stored in filter(None, [initial, open_model(BUILT_IN[model.kind])]):
            has_inputs = {*_mapped(model.inputs)} <= {*stored.config.model.inputs}
            has_map = (stored.folder / TEXT_BRIDGE).is_file()
            if stored.config.backbone == builder.backbone and has_inputs and has_map:
                log.info("Mapping captions to features as %s does", stored.name)
                return TextBridge(stored.read_weights(TEXT_BRIDGE), model.inputs, model.frames)
    if len(pairs) < _FEWEST_PAIRS:
        raise DataError(
            f"captions alone cannot be mapped to the features of {builder.backbone.name}; "
            "add a source with media, or use the shipped models' backbone"
        )
    sources = sorted({sample.source for sample in pairs})
    by_source = [[sample for sample in pairs if sample.source == source] for source in sources]
    pairs = [sample for each in by_source for sample in evenly_spaced(each, _MOST_PAIRS // len(sources))]
    entries = builder.embed([sample.captions for sample in pairs])
    texts = np.stack([read_features(entry, ["text"])["text"] for entry in entries])
    features = [read_features(sample.file, _mapped(model.inputs)) for sample in pairs]
    return TextBridge(fit_bridge(texts, features, model.kind), model.inputs, model.frames)


def fit_bridge(
    texts: np.ndarray, features: Sequence[Mapping[str, np.ndarray]], own: Kind
) -> dict[str, np.ndarray]:
    """Fit the buffers of a TextBridge by ridge regression.

    Each item gives a row of `texts` and its features as [frames, width]. `own` is the kind of media that
    the model captions.
    """
    widths = {name: values.shape[-1] for name, values in features[0].items()}
    clips = [np.concatenate([unit_length(each[name]) for name in widths], axis=-1) for each in features]
    x = unit_length(texts).astype(np.float64)
    y = np.stack([clip.mean(axis=0) for clip in clips]).astype(np.float64)

    # Images and clips both fit the weights, but only the model's own kind sets the bias and the noise.
    is_own = np.array([(len(clip) > 1) == (own == "video") for clip in clips])
    is_own |= is_own.sum() < _FEWEST_OF_A_KIND
    x_mean, y_mean = x[is_own].mean(axis=0), y[is_own].mean(axis=0)
    for group in filter(np.any, (is_own, ~is_own)):
        x[group] -= x[group].mean(axis=0)
        y[group] -= y[group].mean(axis=0)
    prior = np.concatenate([_scaled_identity(x, part) for part in _by_name(y, widths).values()], axis=1)
    correction, errors = _ridge(x, y - x @ prior)

    weight = prior + correction
    drifts = np.concatenate([clip - clip.mean(axis=0) for clip in compress(clips, is_own)])
    parts = {
        "weight": weight,
        "bias": y_mean - x_mean @ weight,
        "item_noise": _noise_like(errors[is_own]),
        "frame_noise": _noise_like(drifts),
    }
    lengths = {
        name: np.mean([np.linalg.norm(each[name][0].astype(float)) for each in features]) for name in widths
    }
    return {
        f"{name}_{part}": (values * lengths[name]).astype(np.float16)
        for part, joined in parts.items()
        for name, values in _by_name(joined, widths).items()
    }


def _mapped(names: Sequence[str]) -> list[str]:
    return [name for name in names if name != "grid"]


def _ridge(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ridge weights with the least leave-one-out error, and those errors.

    Leave-one-out errors show how far off the map will be for an item that it was not fitted on.
    """
    left, singular, right = np.linalg.svd(x, full_matrices=False)
    projected = left.T @ y

    def errors(penalty: float) -> np.ndarray:
        kept = singular**2 / (singular**2 + penalty)
        leverage = left**2 @ kept + 1 / len(x)  # the last term accounts for subtracting the mean
        return (y - (left * kept) @ projected) / (1 - leverage[:, None])

    penalty = min(_PENALTIES, key=lambda each: np.square(errors(each)).sum())
    return (right.T * (singular / (singular**2 + penalty))) @ projected, errors(penalty)


def _scaled_identity(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the prior for the map: a scaled identity, since the two towers were trained to agree."""
    scale = (x * y).sum() / max(np.square(x).sum(), 1e-12) if x.shape == y.shape else 0.0
    return scale * np.eye(x.shape[1], y.shape[1])


def _noise_like(errors: np.ndarray) -> np.ndarray:
    """Return rows whose sum, with standard normal weights, is noise with the covariance of `errors`."""
    variances, directions = np.linalg.eigh(errors.T @ errors / len(errors))
    return (directions * np.sqrt(variances.clip(min=0))).T[-_NOISE_DIRECTIONS:]


def _by_name(joined: np.ndarray, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    return dict(zip(widths, np.split(joined, np.cumsum(list(widths.values()))[:-1], axis=-1), strict=True))
