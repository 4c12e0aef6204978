"""Convert PyTorch modules to ONNX. docs/speed.md describes the graphs."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from limner.config import TEXT_WINDOW, BackboneConfig
from limner.errors import LimnerError, ModelError, first_line
from limner.networks import CaptionNetwork
from limner.networks.layers import KeyValue
from limner.runtimes.engine import Engine
from limner.runtimes.pytorch import TorchTextTower, best_candidates, load_network, load_tower_for
from limner.store.model_folder import StoredModel

log = logging.getLogger(__name__)

_one_at_a_time = Lock()  # the exporter keeps its state in globals


def convert_backbone(config: BackboneConfig, engine: Engine, folder: Path | None, path: Path) -> None:
    backbone, size = load_tower_for(config, engine, folder), config.preprocessing.size
    picture = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    with _converting(config.name):
        _export(backbone, {"picture": picture}, ["pooled", "mean", "grid"], {}, path)
        del backbone
        if engine.precision == "int8":
            log.info("Rounding its weights to 8 bits")
            _quantize(path)
        _optimize(path)


def convert_text_tower(config: BackboneConfig, path: Path) -> None:
    tower, tokens = TorchTextTower(config, "cpu"), torch.ones(1, TEXT_WINDOW, dtype=torch.int64)
    with _converting(config.name):
        _export(tower.module, {"tokens": tokens}, ["text"], {}, path)
        del tower
        # What enters each second feed-forward layer has outliers, which 8 bits would flatten the rest for.
        _quantize(path, [node.name for node in onnx.load(path).graph.node if "/fc2/" in node.name])
        _optimize(path)


def convert_network(model: StoredModel, encoder_path: Path, decoder_path: Path) -> None:
    network, config = load_network(model, torch.device("cpu")), model.config
    widths = config.feature_widths
    shapes = {
        "pooled": [widths.pooled],
        "mean": [widths.patch],
        "grid": [config.backbone.grid**2, widths.patch],
    }
    features = {name: torch.ones(2, config.model.frames, *shapes[name]) for name in config.model.inputs}
    with _converting(model.name):
        memory = network.encode(features)
        past = network.decode(torch.ones(6, 4, dtype=torch.int64), memory)[1]
        remembered, cached = _numbered("memory", memory), _numbered("past", past)
        free = {name: {0: "items"} for name in chain(features, remembered)}
        _export(_Encoder(network, list(features)), features, list(remembered), free, encoder_path)

        step = {
            "tokens": torch.ones(6, 1, dtype=torch.int64),
            "rows": torch.arange(6),
            "count": torch.tensor([2]),
        }
        outputs = ["scores", "ids", *_numbered("present", past)]
        free = {name: {0: "items"} for name in remembered} | {
            name: {0: "before", 2: "length"} for name in cached
        }
        free |= {name: {0: "sequences"} for name in ["tokens", "rows", *outputs]}
        _export(_Decoder(network, len(remembered)), step | remembered | cached, outputs, free, decoder_path)
        _optimize(encoder_path)
        _optimize(decoder_path)


class _Encoder(nn.Module):
    def __init__(self, network: CaptionNetwork, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *features: Tensor) -> list[Tensor]:
        return list(chain(*self.network.encode(dict(zip(self.names, features, strict=True)))))


class _Decoder(nn.Module):
    def __init__(self, network: CaptionNetwork, memories: int) -> None:
        super().__init__()
        self.network, self.memories = network, memories

    def forward(self, tokens: Tensor, rows: Tensor, count: Tensor, *state: Tensor) -> list[Tensor]:
        memory, past = (
            _paired(state[: self.memories]),
            _paired([each[rows] for each in state[self.memories :]]),
        )
        logits, present = self.network.decode(tokens, memory, past)
        return [
            *best_candidates(logits[:, 0], count[0].clamp(max=int(logits.shape[-1]) - 1)),
            *chain(*present),
        ]


def _paired(tensors: Sequence[Tensor]) -> list[KeyValue]:
    return list(zip(tensors[::2], tensors[1::2], strict=True))


def _numbered(prefix: str, pairs: Iterable[KeyValue]) -> dict[str, Tensor]:
    return {f"{prefix}_{index}": tensor for index, tensor in enumerate(chain(*pairs))}


def _export(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], free: Any, path: Path) -> None:
    # The tracing exporter takes a second where the newer one takes a minute, and a user is waiting.
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes=free,
        opset_version=20,
        dynamo=False,
    )


def _quantize(path: Path, spared: Sequence[str] = ()) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # The reduced range keeps sums from overflowing on processors without VNNI.
    quantize_dynamic(
        path,
        path,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,
        nodes_to_exclude=list(spared),
    )


def _optimize(path: Path) -> None:
    """Fuse now what every start would fuse again. Layouts that suit only this processor are left out."""
    options, optimized = onnxruntime.SessionOptions(), path.with_suffix(".optimized.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(optimized), 3
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    optimized.replace(path)


@contextmanager
def _converting(name: str) -> Iterator[None]:
    # The quantiser logs advice to the root logger, which gives itself a handler unless it has one.
    silence = logging.NullHandler()
    with _one_at_a_time, warnings.catch_warnings(action="ignore"), torch.no_grad():
        logging.root.addHandler(silence)
        try:
            yield
        except (OSError, LimnerError):
            raise
        except Exception as error:
            cause = first_line(error)[:200]
            raise ModelError(f"{name}: it does not convert to ONNX ({cause}); use --runtime torch") from error
        finally:
            logging.root.removeHandler(silence)
