"""Finds a Whisper model, and converts its safetensors to CTranslate2's format without PyTorch."""

import json
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from limner.errors import ModelError, first_line
from limner.runtime.graphs import cached_graph
from limner.store.hub import fetch_folder

DEFAULT_MODEL = "openai/whisper-base"
_DEFAULT_REVISION = "e37978b90ca9030d5170a5c07aadb050351a65bb"
TOKENIZER = "tokenizer.json"
_CONFIG, _GENERATION, _CONVERTED = "config.json", "generation_config.json", "model.bin"
_WEIGHTS = ("model.safetensors", "model-*.safetensors")
# Many fine-tunes are published without a tokenizer.json. The size of the vocabulary says whose they use.
_TOKENIZERS = {51864: "openai/whisper-base.en", 51865: DEFAULT_MODEL, 51866: "openai/whisper-large-v3"}

Tensors = Callable[[str], np.ndarray]


def runnable_folder(name: str) -> Path:
    """Return the folder from which CTranslate2 runs a model. `name` is a folder or a repository's id."""
    folder = _fetch(name)
    if (folder / _CONVERTED).is_file():
        if not (folder / TOKENIZER).is_file():
            raise ModelError(f"{name}: it lacks {TOKENIZER}")
        return folder
    weights = sorted(path for pattern in _WEIGHTS for path in folder.glob(pattern))
    if not weights:
        raise ModelError(f"{name}: it lacks {_WEIGHTS[0]}, and Limner loads no pickled weights")
    settings = [folder / each for each in (_CONFIG, _GENERATION, TOKENIZER)]
    files = [path.resolve() for path in (*weights, *settings) if path.is_file()]
    key = json.dumps([[str(path), path.stat().st_size, path.stat().st_mtime_ns] for path in files])
    return cached_graph(
        name, f"whisper 1 {key}", lambda path: _convert(name, folder, weights, path.parent)
    ).parent


def _fetch(name: str) -> Path:
    if name == DEFAULT_MODEL:
        return fetch_folder(name, [_CONFIG, _GENERATION, TOKENIZER, _WEIGHTS[0]], _DEFAULT_REVISION)
    if not Path(name).is_dir() and (name.count("/") != 1 or name.startswith((".", "/", "~"))):
        raise ModelError(f"{name}: no such folder; name one, or a repository such as openai/whisper-small")
    config = _read_json(fetch_folder(name, [_CONFIG]) / _CONFIG)
    if config.get("model_type") != "whisper" and "suppress_ids" not in config:  # before any weights download
        raise ModelError(f"{name}: not a Whisper model; choose one such as openai/whisper-small")
    rest = [_GENERATION, TOKENIZER, *_WEIGHTS, _CONVERTED, "vocabulary.*"]
    return fetch_folder(name, [_CONFIG], optional=rest)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: damaged ({first_line(error)}); copy it again") from None


def _convert(name: str, folder: Path, weights: list[Path], out: Path) -> None:
    import onnx  # noqa: F401 (It teaches NumPy bfloat16.)

    config = _read_json(folder / _CONFIG)
    config |= _read_json(folder / _GENERATION) if (folder / _GENERATION).is_file() else {}
    try:
        with ExitStack() as stack:
            files = [stack.enter_context(safe_open(path, framework="numpy")) for path in weights]
            holders = {key: file for file in files for key in file.keys()}  # noqa: SIM118
            spec = _filled_spec(config, lambda key: holders[f"model.{key}"].get_tensor(f"model.{key}"))
        has_tokenizer = (folder / TOKENIZER).is_file()
        source = folder if has_tokenizer else fetch_folder(_TOKENIZERS[config["vocab_size"]], [TOKENIZER])
        shutil.copyfile(source / TOKENIZER, out / TOKENIZER)
        _add_tokens(spec, config, _read_json(out / TOKENIZER))
        spec.validate()
    except (KeyError, ValueError, SafetensorError) as error:
        raise ModelError(f"{name}: damaged, or not a whole Whisper model ({first_line(error)})") from None
    spec.optimize("int8")
    spec.save(str(out))


def _filled_spec(config: dict[str, Any], stored: Tensors) -> Any:
    from ctranslate2.specs import WhisperSpec

    def tensor(key: str) -> np.ndarray:
        return stored(key).astype(np.float32)

    sizes = [f"{part}_{size}" for part in ("encoder", "decoder") for size in ("layers", "attention_heads")]
    spec = WhisperSpec(*(config[each] for each in sizes))
    for name, stack in {"encoder": spec.encoder, "decoder": spec.decoder}.items():
        stack.position_encodings.encodings = tensor(f"{name}.embed_positions.weight")
        _fill_norm(tensor, stack.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(stack.layer):
            _fill_layer(tensor, layer, f"{name}.layers.{number}", name == "decoder")
    _fill_linear(tensor, spec.encoder.conv1, "encoder.conv1")
    _fill_linear(tensor, spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = tensor("decoder.embed_tokens.weight")
    spec.decoder.projection.weight = spec.decoder.embeddings.weight
    return spec


def _fill_layer(tensor: Tensors, layer: Any, name: str, attends_to_sound: bool) -> None:
    """CTranslate2 computes the queries, keys and values that share an input in one product."""
    linear, norm = partial(_fill_linear, tensor), partial(_fill_norm, tensor)
    linear(layer.self_attention.linear[0], *(f"{name}.self_attn.{each}_proj" for each in "qkv"))
    linear(layer.self_attention.linear[1], f"{name}.self_attn.out_proj")
    norm(layer.self_attention.layer_norm, f"{name}.self_attn_layer_norm")
    if attends_to_sound:
        for spec, parts in zip(layer.attention.linear, (["q"], ["k", "v"], ["out"]), strict=True):
            linear(spec, *(f"{name}.encoder_attn.{each}_proj" for each in parts))
        norm(layer.attention.layer_norm, f"{name}.encoder_attn_layer_norm")
    linear(layer.ffn.linear_0, f"{name}.fc1")
    linear(layer.ffn.linear_1, f"{name}.fc2")
    norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")


def _fill_linear(tensor: Tensors, spec: Any, *names: str) -> None:
    weights = {name: tensor(f"{name}.weight") for name in names}
    spec.weight = np.concatenate(list(weights.values()))
    spec.bias = np.concatenate(  # Whisper's keys have no bias.
        [
            np.zeros(len(weight), np.float32) if name.endswith("k_proj") else tensor(f"{name}.bias")
            for name, weight in weights.items()
        ]
    )


def _fill_norm(tensor: Tensors, spec: Any, name: str) -> None:
    spec.gamma, spec.beta = tensor(f"{name}.weight"), tensor(f"{name}.bias")


def _add_tokens(spec: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    from faster_whisper.tokenizer import _LANGUAGE_CODES

    ids = tokenizer["model"]["vocab"] | {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)[: config["vocab_size"]]
    # Older tokenizers leave out the timestamps, which come last.
    spec.register_vocabulary(
        tokens + [f"<|{n / 50:.2f}|>" for n in range(config["vocab_size"] - len(tokens))]
    )
    spec.config.lang_ids = [ids[f"<|{code}|>"] for code in _LANGUAGE_CODES if f"<|{code}|>" in ids]
    spec.config.suppress_ids = config.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = config.get("begin_suppress_tokens") or []
    # These heads follow the sound word by word. Where none are named, the later layers' do well enough.
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    named = config.get("alignment_heads") or []
    is_sound = named and all(layer < layers and head < heads for layer, head in named)
    later = [[layer, head] for layer in range(layers // 2, layers) for head in range(heads)]
    spec.config.alignment_heads = named if is_sound else later
