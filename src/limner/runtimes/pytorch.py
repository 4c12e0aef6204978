"""Run a captioning network in PyTorch."""

import numpy as np
import torch
from torch import Tensor

from limner.config import END
from limner.errors import ModelError
from limner.models import CaptionNetwork, build_network
from limner.models.base import Cache, Memory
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


class TorchStepper:
    """The `search.Stepper` of a PyTorch network, over what it has encoded."""

    def __init__(self, network: CaptionNetwork, memory: Memory) -> None:
        self.network, self.memory = network, memory
        self.items, self.device = len(self.memory[0][0]), self.memory[0][0].device
        self.cache: Cache | None = None

    @torch.no_grad()
    def advance(self, tokens: np.ndarray, parents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        if self.cache:
            beams = len(self.cache[0][0]) // self.items
            rows = (
                torch.from_numpy(parents + beams * np.arange(self.items)[:, None]).flatten().to(self.device)
            )
            self.cache = [(keys[rows], values[rows]) for keys, values in self.cache]
        words = torch.from_numpy(tokens).reshape(-1, 1).to(self.device)
        logits, self.cache = self.network.decode(words, self.memory, self.cache)
        scores = logits.reshape(*tokens.shape, -1).float().log_softmax(dim=-1)
        ending = scores[..., END : END + 1].clone()
        scores[..., END] = -torch.inf
        best = scores.topk(min(count, scores.shape[-1] - 1))
        ids = torch.cat([torch.full_like(ending, END, dtype=torch.int64), best.indices], dim=-1)
        return torch.cat([ending, best.values], dim=-1).cpu().numpy(), ids.cpu().numpy()


def start_search(network: CaptionNetwork, features: dict[str, Tensor]) -> TorchStepper:
    with torch.no_grad():
        return TorchStepper(network, network.encode(features))
