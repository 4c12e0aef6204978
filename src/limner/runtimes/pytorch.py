"""Run a captioning network in PyTorch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from limner.config import Decoding, MfeamConfig, UatConfig
from limner.errors import ModelError
from limner.models import CaptionNetwork, build_network
from limner.models.base import Cache
from limner.search import Hypothesis, beam_search
from limner.store.feature_cache import Features
from limner.store.model_folder import StoredModel


def load_network(model: StoredModel, device: torch.device) -> CaptionNetwork:
    with torch.random.fork_rng(devices=[]):  # loading a model leaves the caller's random state alone
        network = build_network(model.config)
    weights = {name: torch.from_numpy(values) for name, values in model.read_weights().items()}
    if not all(values.isfinite().all() for values in weights.values()):
        raise ModelError(f"{model.folder}: the weights hold values that are not finite")
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        detail = str(error).splitlines()[-1].strip()[:160]
        raise ModelError(f"{model.folder}: the weights do not fit config.json ({detail})") from None
    return network.to(device).eval()


def stack_features(
    items: Sequence[Features], config: MfeamConfig | UatConfig, device: torch.device
) -> dict[str, Tensor]:
    """Each input of the network as [items, frames, ...]. An image becomes a still clip."""
    batch = {}
    for name in config.inputs:
        shape = (config.frames, *items[0][name].shape[1:])
        stacked = np.stack([np.broadcast_to(item[name], shape) for item in items])
        batch[name] = torch.from_numpy(np.ascontiguousarray(stacked)).to(device).float()
    return batch


def search_captions(
    network: CaptionNetwork, features: dict[str, Tensor], decoding: Decoding
) -> list[Hypothesis]:
    with torch.no_grad():
        stepper = TorchStepper(network, features)
        return beam_search(stepper, stepper.items, decoding)


class TorchStepper:
    """The `search.Stepper` of a PyTorch network."""

    def __init__(self, network: CaptionNetwork, features: dict[str, Tensor]) -> None:
        self.network = network
        self.memory = network.encode(features)
        self.items, self.device = len(self.memory[0][0]), self.memory[0][0].device
        self.cache: Cache | None = None

    def advance(self, tokens: np.ndarray, parents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        if self.cache:
            beams = len(self.cache[0][0]) // self.items
            rows = (
                torch.from_numpy(parents + beams * np.arange(self.items)[:, None]).flatten().to(self.device)
            )
            self.cache = [(keys[rows], values[rows]) for keys, values in self.cache]
        words = torch.from_numpy(tokens).reshape(-1, 1).to(self.device)
        logits, self.cache = self.network.decode(words, self.memory, self.cache)
        best = (
            logits.reshape(*tokens.shape, -1).float().log_softmax(dim=-1).topk(min(count, logits.shape[-1]))
        )
        return best.values.cpu().numpy(), best.indices.cpu().numpy()
