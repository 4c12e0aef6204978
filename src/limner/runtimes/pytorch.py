"""Run a backbone and a captioning network in PyTorch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from limner.config import END, BackboneConfig
from limner.errors import ModelError, UsageError
from limner.networks import CaptionNetwork, build_network
from limner.networks.backbones import Backbone, SiglipBackbone
from limner.networks.layers import Cache, Memory
from limner.networks.merging import MergingEncoder
from limner.runtimes.backbones import load_backbone, load_text_tower
from limner.runtimes.devices import pick_device
from limner.runtimes.engine import Engine
from limner.store.feature_cache import Features
from limner.store.model_folder import StoredModel

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def load_tower_for(config: BackboneConfig, engine: Engine, folder: Path | None) -> Backbone:
    with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's random state
        backbone = load_backbone(config, folder)
    if engine.merges_tokens:
        if not isinstance(backbone, SiglipBackbone):
            raise UsageError(f"--quality fast needs a SigLIP backbone, and this model's is {config.name}")
        backbone.tower.encoder = MergingEncoder(backbone.tower.encoder.layers)
    return backbone


def load_network(model: StoredModel, device: torch.device) -> CaptionNetwork:
    with torch.random.fork_rng(devices=[]):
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


class TorchTower:
    def __init__(self, config: BackboneConfig, engine: Engine, folder: Path | None) -> None:
        self.device, self._dtype = pick_device(engine.device), DTYPES[engine.precision]
        self._batch_size = engine.batch_size
        self.backbone = load_tower_for(config, engine, folder).to(self.device)

    def __call__(self, pictures: np.ndarray) -> Features:
        source = torch.from_numpy(pictures)
        if on_gpu := self.device.type == "cuda":
            source = source.pin_memory()  # so that each part's copy is queued, and nothing waits for it
        lowered = torch.autocast(self.device.type, self._dtype, enabled=self._dtype != torch.float32)
        with torch.inference_mode(), lowered:
            parts = [
                self.backbone(part.to(self.device, non_blocking=on_gpu))
                for part in source.split(self._batch_size)
            ]
            return {name: torch.cat([part[name] for part in parts]).half().cpu().numpy() for name in parts[0]}


class TorchTextTower:
    def __init__(self, config: BackboneConfig, device: str) -> None:
        self.device = pick_device(device)
        with torch.random.fork_rng(devices=[]):
            self.module = load_text_tower(config).to(self.device)

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return self.module(torch.from_numpy(tokens).to(self.device)).cpu().numpy()


class TorchNetwork:
    def __init__(self, model: StoredModel, device: str) -> None:
        self.device = pick_device(device)
        self.network = load_network(model, self.device)

    def __call__(self, features: Mapping[str, np.ndarray]) -> "TorchStepper":
        tensors = {
            name: torch.from_numpy(values).to(self.device).float() for name, values in features.items()
        }
        return start_search(self.network, tensors)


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
        scores, ids = best_candidates(logits[:, 0], min(count, logits.shape[-1] - 1))
        return scores.cpu().numpy().reshape(*tokens.shape, -1), ids.cpu().numpy().reshape(*tokens.shape, -1)


def start_search(network: CaptionNetwork, features: dict[str, Tensor]) -> TorchStepper:
    with torch.no_grad():
        return TorchStepper(network, network.encode(features))


def best_candidates(logits: Tensor, count: int | Tensor) -> tuple[Tensor, Tensor]:
    """Log probabilities and ids [sequences, 1 + count]: the end token, then the likeliest others."""
    scores = logits.float().log_softmax(dim=-1)
    is_end = torch.arange(scores.shape[-1], device=scores.device) == END
    ids = scores.masked_fill(is_end, torch.inf).topk(count + 1).indices  # type: ignore[arg-type]
    return scores.gather(-1, ids), ids
