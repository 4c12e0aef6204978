"""Vision backbones with one interface: each turns pictures into the same three named features."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from limner.config import BackboneConfig


class Backbone(nn.Module):
    """Wraps a pretrained vision model, the tower. Each subclass reads the outputs of one kind of tower."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, tower: Any, config: BackboneConfig) -> None:
        super().__init__()
        self.tower = tower
        self.grid = config.grid
        self.register_buffer("pixel_mean", torch.tensor(config.preprocessing.mean), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(config.preprocessing.std), persistent=False)

    def forward(self, pictures: Tensor) -> dict[str, Tensor]:  # [batch, size, size, 3] in uint8
        """Return the `pooled` embedding, the `mean` of the patches, and a `grid` [batch, cells, width]."""
        pixels = pictures.permute(0, 3, 1, 2).contiguous() / 255
        pooled, patches = self.embed(
            (pixels - self.pixel_mean[:, None, None]) / self.pixel_std[:, None, None]
        )
        cells = torch.tensor(_cell_weights(math.isqrt(int(patches.shape[1])), self.grid)).to(patches)
        return {"pooled": pooled, "mean": patches.mean(dim=1), "grid": cells @ patches}

    def embed(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled embedding [batch, width] and the patches [batch, rows * columns, width]."""
        raise NotImplementedError

    def patch_source(self) -> nn.Module:
        """Return the last layer that has an output for each patch and on which every feature depends.

        By default this is the second-last block, because a class token reads the patches inside the last.
        """
        stacks = [each for each in self.tower.modules() if isinstance(each, nn.ModuleList | nn.Sequential)]
        return max(stacks, key=len)[-2]


def _cell_weights(side: int, grid: int) -> np.ndarray:
    """Return adaptive average pooling as a matrix [cells, patches].

    ONNX has this pooling as an operator only where the grid divides the side evenly.
    """
    cell, patch = np.ogrid[:grid, :side]
    covers = (cell * side // grid <= patch) & (patch * grid < (cell + 1) * side)
    share = covers / covers.sum(axis=1, keepdims=True)
    return np.kron(share, share).astype(np.float32)


class SiglipBackbone(Backbone):
    def patch_source(self) -> nn.Module:
        return self.tower.post_layernorm

    def embed(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.tower(pixel_values=pixels)
        return output.pooler_output, output.last_hidden_state


class ClipBackbone(Backbone):
    def embed(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.tower(pixel_values=pixels)
        return output.image_embeds, output.last_hidden_state[:, 1:]


class VitBackbone(Backbone):
    def embed(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.tower(pixel_values=pixels).last_hidden_state
        return tokens[:, 0], tokens[:, 1:]


class ResnetBackbone(Backbone):
    """A ResNet has no class token, so its pooled embedding is the patch mean."""

    def patch_source(self) -> nn.Module:
        return self.tower.encoder.stages[-1]

    def embed(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.tower(pixel_values=pixels).last_hidden_state.flatten(2).transpose(1, 2)
        return patches.mean(dim=1), patches


class TimmBackbone(Backbone):
    """A timm model. With `projects` its head gives a CLIP embedding; a classifier's head is skipped."""

    def __init__(self, tower: Any, config: BackboneConfig, projects: bool) -> None:
        super().__init__(tower, config)
        self.projects = projects

    def patch_source(self) -> nn.Module:
        stages = getattr(self.tower, "stages", None) or getattr(self.tower, "layer4", None)
        return stages[-1] if stages else super().patch_source()

    def embed(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.tower.forward_features(pixels)
        pooled = self.tower.forward_head(features, pre_logits=not self.projects)
        if getattr(self.tower, "output_fmt", None) == "NHWC":  # Swin gives [batch, rows, columns, width].
            return pooled, features.flatten(1, 2)
        if features.ndim == 4:  # a convolutional tower gives [batch, width, rows, columns]
            return pooled, features.flatten(2).transpose(1, 2)
        return pooled, features[:, self.tower.num_prefix_tokens :]


class TinyRandomBackbone(Backbone):
    """One fixed random layer over 8x8 patches. It tells pictures apart and needs no download."""

    def __init__(self, config: BackboneConfig) -> None:
        tower = nn.Conv2d(3, 32, kernel_size=8, stride=8, bias=False)
        # NumPy promises that RandomState's stream never changes, so stored models stay valid.
        weight = np.random.RandomState(0).standard_normal(tuple(tower.weight.shape)) / math.sqrt(3 * 8 * 8)
        tower.weight = nn.Parameter(torch.from_numpy(weight).float())
        super().__init__(tower, config)

    def patch_source(self) -> nn.Module:
        return self.tower

    def embed(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.tower(pixels).tanh().flatten(2).transpose(1, 2)
        return patches.amax(dim=1), patches


class SiglipTextTower(nn.Module):
    def __init__(self, tower: nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, tokens: Tensor) -> Tensor:  # [texts, window] -> [texts, width]
        return self.tower(input_ids=tokens).pooler_output
