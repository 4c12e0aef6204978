"""The networks. Tensors in, tensors out; no files and no network."""

from limner.config import MfeamConfig, ModelConfig
from limner.networks.base import CaptionNetwork
from limner.networks.mfeam import Mfeam
from limner.networks.uat import Uat

__all__ = ["CaptionNetwork", "Mfeam", "Uat", "build_network"]


def build_network(config: ModelConfig) -> CaptionNetwork:
    """The network that `config` describes, with fresh weights."""
    if isinstance(config.model, MfeamConfig):
        return Mfeam(config.model, config.feature_widths, config.vocabulary, config.network == "teacher")
    return Uat(config.model, config.feature_widths, config.vocabulary)
