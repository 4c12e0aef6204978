"""The captioning networks. They take and return tensors, and never read a file or download anything."""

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
