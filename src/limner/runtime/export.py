"""Exports PyTorch modules as weightless ONNX graphs, which `limner.runtime.graph_builder` fills.

docs/reference/model-folder.md lists each graph's inputs and outputs.
"""

import hashlib
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any

import onnx
import torch
from safetensors import safe_open
from torch import Tensor, nn

from limner.config import TEXT_WINDOW, BackboneConfig, ModelConfig
from limner.encoder.checkpoints import (
    TIMM_PREFIX,
    backbone_weights,
    fast_adapter,
    find_checkpoint,
    published_weights,
)
from limner.errors import ModelError, first_line
from limner.networks import CaptionNetwork, build_network
from limner.networks.layers import KeyValue, best_tokens
from limner.networks.pretrained import load_backbone, load_text_tower
from limner.networks.weight_names import inside_names, stable_names
from limner.runtime.graph_builder import WEIGHT_PREFIX
from limner.store.model_folder import TUNED_BACKBONE

_OPSET = 20
_exporting = Lock()  # The exporter keeps its state in global variables.


def export_model(config: ModelConfig) -> dict[str, bytes]:
    """Return the graphs that a model's folder needs to run without PyTorch. They fit any of its weights."""
    backbone = config.backbone
    checkpoint = find_checkpoint(backbone.name, backbone.revision)
    # Without timm, the file that a timm model's weights come from cannot be found, so it gets no graph.
    if (checkpoint and checkpoint.config == backbone) or backbone.name.startswith(TIMM_PREFIX):
        return export_network(config)
    return export_network(config) | {"backbone": export_image_tower(backbone)}


def export_image_tower(config: BackboneConfig, folder: Path | None = None, fast: bool = False) -> bytes:
    """Export a backbone. A tuned one's graph is the same for all weights, so `folder` may be None."""
    backbone = load_backbone(config, folder, fast)
    if config.tuned and folder:
        with safe_open(folder / TUNED_BACKBONE, framework="pt") as file:
            names = {ours: stored for stored, ours in inside_names(backbone, file.keys()).items()}
    elif config.tuned:
        names = stable_names(backbone)
    else:
        names = _names_in_file(backbone, backbone_weights(config, folder))
    if fast and (adapter := fast_adapter(config)):
        names |= _names_in_file(backbone, adapter)
    size = config.preprocessing.size
    picture = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    return _export(backbone, names, {"picture": picture}, ["pooled", "mean", "grid"], {})


def export_text_tower(config: BackboneConfig) -> bytes:
    tower = load_text_tower(config)
    names = _names_in_file(tower, published_weights(config, "text"))
    return _export(tower, names, {"tokens": torch.ones(1, TEXT_WINDOW, dtype=torch.int64)}, ["text"], {})


@torch.no_grad()
def export_network(config: ModelConfig) -> dict[str, bytes]:
    """Export a captioning network as an "encoder" graph, and a "decoder" graph that writes one token."""
    with torch.random.fork_rng(devices=[]):
        network = build_network(config).eval()
    names = {f"network.{name}": name for name in network.state_dict()}
    widths = config.feature_widths
    shapes = {
        "pooled": [widths.pooled],
        "mean": [widths.patch],
        "grid": [config.backbone.grid**2, widths.patch],
    }

    # The examples have 2 items with 3 beams each, so that the trace takes no size for a constant 1.
    features = {name: torch.ones(2, config.model.frames, *shapes[name]) for name in config.model.inputs}
    if config.model.concepts:
        features["concepts"] = torch.ones(2, 1, config.model.concepts, widths.pooled + 1)
    encoded = network.encode(features)
    cache = network.decode(torch.ones(6, 4, dtype=torch.int64), encoded)[1]
    memory, past = _numbered("memory", encoded), _numbered("past", cache)
    axes = {name: {0: "items"} for name in chain(features, memory)}
    encoder = _export(_Encoder(network, list(features)), names, features, list(memory), axes)

    step = {
        "tokens": torch.ones(6, 1, dtype=torch.int64),
        "rows": torch.arange(6),
        "count": torch.tensor([2]),
    }
    outputs = ["scores", "ids", *_numbered("present", cache), "log_probabilities"]
    axes = {name: {0: "items"} for name in memory}
    axes |= {name: {0: "before", 2: "length"} for name in past}
    axes |= {name: {0: "sequences"} for name in ["tokens", "rows", *outputs]}
    decoder = _export(_Decoder(network, len(memory)), names, step | memory | past, outputs, axes)
    return {"encoder": encoder, "decoder": decoder}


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
        past = _paired([each[rows] for each in state[self.memories :]])
        logits, present = self.network.decode(tokens, _paired(state[: self.memories]), past)
        distribution = logits[:, 0].log_softmax(dim=-1)
        ids, scores = best_tokens(distribution, count[0].clamp(max=int(distribution.shape[-1]) - 1))
        return [scores, ids, *chain(*present), distribution]


def _paired(tensors: Sequence[Tensor]) -> list[KeyValue]:
    return list(zip(tensors[::2], tensors[1::2], strict=True))


def _numbered(prefix: str, pairs: Iterable[KeyValue]) -> dict[str, Tensor]:
    return {f"{prefix}_{index}": tensor for index, tensor in enumerate(chain(*pairs))}


def _names_in_file(module: nn.Module, path: Path | None) -> dict[str, str]:
    """Find each of a module's weights in a checkpoint by its values, since transformers renames them."""

    def fingerprint(tensor: Tensor) -> tuple[torch.Size, bytes]:
        return tensor.shape, hashlib.sha256(tensor.float().numpy().tobytes()).digest()

    if path is None:
        return {}
    with safe_open(path, framework="pt") as file:
        stored = {fingerprint(file.get_tensor(name)): name for name in sorted(file.keys())}
    found = {name: stored.get(fingerprint(tensor)) for name, tensor in module.state_dict().items()}
    return {ours: theirs for ours, theirs in found.items() if theirs}


def _export(
    module: nn.Module, names: Mapping[str, str], inputs: dict[str, Tensor], outputs: list[str], axes: Any
) -> bytes:
    """The weights in `names` become inputs under their stored names, and the rest stay in the graph."""
    content = io.BytesIO()
    try:
        with _exporting, warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                content,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes=axes,
                opset_version=_OPSET,
                dynamo=False,  # Tracing is deprecated, but takes a second where its successor takes twenty.
                export_params=False,
                keep_initializers_as_inputs=True,  # Otherwise weights that are equal now become one input.
                do_constant_folding=False,
            )
    except Exception as error:
        cause = first_line(error)[:200]
        raise ModelError(f"the model does not convert to ONNX ({cause}); use --runtime torch") from error
    model = onnx.load_from_string(content.getvalue())
    _name_weights(model.graph, module.state_dict(), names)
    return model.SerializeToString()


def _name_weights(graph: onnx.GraphProto, state: Mapping[str, Tensor], names: Mapping[str, str]) -> None:
    renamed: dict[str, str] = {}
    for weight in [each for each in graph.input if each.name in state]:
        graph.input.remove(weight)
        if weight.name not in names:
            graph.initializer.append(onnx.numpy_helper.from_array(state[weight.name].numpy(), weight.name))
            continue
        new_name = WEIGHT_PREFIX + names[weight.name]
        is_new = new_name not in renamed.values()  # Weights with equal values share one stored tensor.
        renamed[weight.name] = new_name
        weight.name = new_name
        if is_new:
            graph.input.append(weight)
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.ClearField("name")  # Names are optional, and would be a third of the file.
