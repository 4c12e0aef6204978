"""The checkpoints that Limner runs without PyTorch, described by data, and where any backbone's files are."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from limner.config import BackboneConfig, Preprocessing
from limner.errors import ModelError, first_line
from limner.store.files import file_digest
from limner.store.hub import WEIGHTS, fetch_folder, fetch_tower
from limner.store.model_folder import TUNED_BACKBONE

TINY_RANDOM = "tiny-random"  # The smoke recipes' backbone. It has no files.
TIMM_PREFIX = "timm/"
SHIPPED_GRAPHS = Path(__file__).parent / "graphs"  # scripts/build_graphs.py writes them.

Tower = Literal["image", "text"]
_TENSOR_PREFIXES = {"image": "vision_model.", "text": "text_model."}


@dataclass(frozen=True)
class TextFormat:
    """How a text tower's input was prepared in training, beyond what its tokenizer.json does.

    The tower reads its embedding off the last position, so the wrong padding silently gives wrong results.
    """

    pad_token: str
    pad_id: int
    dropped_characters: str = ""


# Both generations read lower case. A tokenizer has the first of these formats whose pad token fits it.
TEXT_FORMATS = (TextFormat("</s>", 1, dropped_characters="</>"), TextFormat("<pad>", 0))


@dataclass(frozen=True)
class Checkpoint:
    """One commit of a two-tower model whose graphs ship with Limner.

    Attributes:
        config: The repository, its commit, and how pictures are prepared for it.
        architecture: The name of its graphs in `SHIPPED_GRAPHS`. Checkpoints of one shape share them.
        sha256: The digest of each tower's run of bytes in model.safetensors.
        adapter: The file of weights that were distilled for its fast image tower, if there is one.
    """

    config: BackboneConfig
    architecture: str
    sha256: dict[Tower, str]
    adapter: Path | None = None

    def graph(self, tower: Tower, fast: bool = False) -> Path:
        way = "" if not fast else "-distilled" if self.adapter else "-fast"
        return SHIPPED_GRAPHS / f"{self.architecture}-{tower}{way}.onnx"

    def calibration(self, fast: bool = False) -> Path:
        """The file with the typical activations of the image tower, by which it is quantised."""
        return SHIPPED_GRAPHS / f"{self.config.name.partition('/')[2]}{'-fast' * fast}.safetensors"

    def fetch(self, tower: Tower) -> Path:
        """Return a file with the tower's weights, downloading them if need be."""
        return fetch_tower(
            self.config.name, self.config.revision, _TENSOR_PREFIXES[tower], self.sha256[tower]
        )


SIGLIP = Checkpoint(
    BackboneConfig(
        name="google/siglip-base-patch16-224",
        revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        preprocessing=Preprocessing(size=224, resample="bicubic"),
    ),
    architecture="siglip-base",
    sha256={
        "image": "89850951e5b57d1446b847d41cc1bbb5290aa0cf75d58d6df26b9ad3245cb632",
        "text": "9b4c6dbb7c7c8ab334bcfef5512c41fa61e9a02b088a650d848d15a432094244",
    },
)
SIGLIP_2 = Checkpoint(
    BackboneConfig(
        name="google/siglip2-base-patch16-224",
        revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        preprocessing=Preprocessing(size=224, resample="bilinear"),
    ),
    architecture="siglip-base",
    sha256={
        "image": "18961e504f32bb65c0c1bb0ae3d0b23b7b2d587c733644d3df1be655b4a52fb5",
        "text": "3603bc231e76de98d0788015815ef63dc1e893dea80c742c1b8e5e7565a5ff5a",
    },
    adapter=SHIPPED_GRAPHS / "siglip2-base-patch16-224-adapter.safetensors",
)
CHECKPOINTS = {each.config.name: each for each in (SIGLIP, SIGLIP_2)}


def find_checkpoint(name: str, revision: str | None) -> Checkpoint | None:
    """Return the checkpoint of this name, unless another commit of it is asked for."""
    checkpoint = CHECKPOINTS.get(name)
    return checkpoint if checkpoint and revision in (None, checkpoint.config.revision) else None


def fast_adapter(config: BackboneConfig) -> Path | None:
    """Return the adapter of a backbone's fast tower. It fits only the published weights, not tuned ones."""
    checkpoint = find_checkpoint(config.name, config.revision)
    return checkpoint.adapter if checkpoint and not config.tuned else None


def published_weights(config: BackboneConfig, tower: Tower) -> Path:
    """Return the safetensors file with a tower's weights, for any backbone that transformers loads."""
    if checkpoint := find_checkpoint(config.name, config.revision):
        return checkpoint.fetch(tower)
    local = Path(config.name) / WEIGHTS
    if local.is_absolute() and not (local.is_file() and file_digest(local) == config.revision):
        raise ModelError(f"{config.name}: the backbone that this model was trained on is gone or changed")
    return fetch_folder(config.name, [WEIGHTS], config.revision) / WEIGHTS


def backbone_family(name: str, revision: str | None) -> str:
    """Return the kind of model that a backbone is, such as "siglip" or "resnet"."""
    if name == TINY_RANDOM:
        return TINY_RANDOM
    if name.startswith(TIMM_PREFIX):
        return "clip" if "clip" in name else "vit" if "vit" in name else "resnet"
    if find_checkpoint(name, revision):
        return "siglip"
    return re.sub("_vision_model$", "", str(read_settings(name, revision, "config.json").get("model_type")))


def read_settings(name: str, revision: str | None, filename: str) -> dict[str, Any]:
    """Read one of a backbone's JSON files."""
    path = fetch_folder(name, [filename], revision) / filename
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path}: not a JSON object ({first_line(error)})") from None


def backbone_weights(config: BackboneConfig, model_folder: Path | None) -> Path | None:
    """Return the file that fills an image tower's graph, or None if the graph holds its own weights."""
    if config.tuned and model_folder:
        return model_folder / TUNED_BACKBONE
    has_file = config.name != TINY_RANDOM and not config.name.startswith(TIMM_PREFIX)
    return published_weights(config, "image") if has_file else None
