"""The captioning networks and the backbones. Only `pretrained` reads a model's files or downloads."""

from limner.config import MfeamConfig, ModelConfig
from limner.networks.layers import CaptionNetwork
from limner.networks.mfeam import Mfeam
from limner.networks.uat import Uat

__all__ = ["CaptionNetwork", "Mfeam", "Uat", "build_network"]


def build_network(config: ModelConfig) -> CaptionNetwork:
    """Build the network that `config` describes, with random weights."""
    if isinstance(config.model, MfeamConfig):
        return Mfeam(config.model, config.feature_widths, config.vocabulary, config.network == "teacher")
    return Uat(config.model, config.feature_widths, config.vocabulary)
