"""Runs the towers and a captioning network in PyTorch, as a GPU and training do."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from limner.config import BackboneConfig
from limner.encoder.texts import TextTokenizer
from limner.environment import Engine
from limner.errors import ModelError, UsageError, first_line
from limner.networks import CaptionNetwork, build_network
from limner.networks.layers import Cache, Memory, best_tokens
from limner.networks.pretrained import load_backbone, load_text_tower
from limner.store.feature_cache import Features
from limner.store.model_folder import StoredModel

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # Each backend fails in its own way.
        raise UsageError(f"device {name!r} is not available; try auto or cpu ({first_line(error)})") from None


def load_network(model: StoredModel, device: torch.device) -> CaptionNetwork:
    with torch.random.fork_rng(devices=[]):  # Building layers must not use up the caller's random numbers.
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


class TorchImageTower:
    def __init__(self, config: BackboneConfig, engine: Engine, folder: Path | None) -> None:
        self.engine = engine
        self.device = pick_device(engine.device)
        self.backbone = load_backbone(config, folder, engine.is_fast).to(self.device)

    def __call__(self, pictures: np.ndarray) -> Features:
        source = torch.from_numpy(pictures)
        if on_gpu := self.device.type == "cuda":
            source = source.pin_memory()  # A copy from pinned memory is queued, so nothing waits for it.
        dtype = DTYPES[self.engine.precision]
        with torch.inference_mode(), torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
            parts = [
                self.backbone(part.to(self.device, non_blocking=on_gpu))
                for part in source.split(self.engine.batch_size)
            ]
            return {name: torch.cat([part[name] for part in parts]).half().cpu().numpy() for name in parts[0]}


class TorchTextTower:
    def __init__(self, config: BackboneConfig, device: str) -> None:
        self.device = pick_device(device)
        self._tokenize = TextTokenizer(config)
        self._module = load_text_tower(config).to(self.device)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return self._module(torch.from_numpy(self._tokenize(texts)).to(self.device)).cpu().numpy()


class TorchNetwork:
    """Lets a writer search with a network, be it a stored one or one that is being trained."""

    def __init__(self, network: CaptionNetwork) -> None:
        self.network, self.device = network, next(network.parameters()).device

    def __call__(self, features: Mapping[str, np.ndarray]) -> "TorchStepper":
        tensors = {name: torch.from_numpy(each).to(self.device).float() for name, each in features.items()}
        return start_search(self.network, tensors)


class TorchStepper:
    """A `Stepper` for a PyTorch network, over the memory that its encoder has made of the items."""

    def __init__(self, network: CaptionNetwork, memory: Memory) -> None:
        self.network, self.memory = network, memory
        self.items = len(memory[0][0])
        self.device = memory[0][0].device
        self.cache: Cache | None = None
        self._first_rows = np.arange(self.items)  # where each item's beams start in the cache

    @torch.no_grad()
    def advance(self, tokens: np.ndarray, parents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        if self.cache:
            rows = torch.tensor((parents + self._first_rows[:, None]).ravel(), device=self.device)
            self.cache = [(keys[rows], values[rows]) for keys, values in self.cache]
        words = torch.from_numpy(tokens).reshape(-1, 1).to(self.device)
        logits, self.cache = self.network.decode(words, self.memory, self.cache)
        self._first_rows = tokens.shape[1] * np.arange(self.items)
        ids, scores = best_tokens(logits[:, 0].float().log_softmax(dim=-1), min(count, logits.shape[-1] - 1))
        return ids.cpu().numpy().reshape(*tokens.shape, -1), scores.cpu().numpy().reshape(*tokens.shape, -1)

    def keep(self, items: np.ndarray) -> None:
        self.items, self._first_rows = len(items), self._first_rows[items]
        rows = torch.tensor(items, device=self.device)
        self.memory = [(keys[rows], values[rows]) for keys, values in self.memory]


@torch.no_grad()
def start_search(network: CaptionNetwork, features: dict[str, Tensor]) -> TorchStepper:
    return TorchStepper(network, network.encode(features))
