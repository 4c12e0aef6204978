"""One module for all the weights of a run: the student, its teacher, and what computes their inputs."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from limner.config import ModelConfig
from limner.networks import CaptionNetwork, build_network
from limner.networks.backbones import Backbone
from limner.training.bridge import TextBridge
from limner.training.samples import Inputs
from limner.training.settings import Recipe


class Networks(nn.Module):
    """The networks of a run. The attribute names are the keys of the saved state, so they must not change.

    Attributes:
        student: The network that the optimiser trains.
        teacher: MFEAM's second network, if the recipe has one. It is either a moving average of the
            student or trained independently.
        backbone: The vision backbone, only if it is trained end to end.
        bridge: The map from text to features, only if some items are captions with no media.
    """

    def __init__(
        self, config: ModelConfig, recipe: Recipe, backbone: Backbone | None, bridge: TextBridge | None
    ) -> None:
        super().__init__()
        self.recipe = recipe
        self.backbone = backbone
        self.bridge = bridge
        self._grid_shape = 1, config.backbone.grid**2, config.feature_widths.patch
        self.student = build_network(config.model_copy(update={"network": "student"}))
        self.teacher: CaptionNetwork | None = None
        if recipe.teacher.mode != "none":
            self.teacher = build_network(config.model_copy(update={"network": "teacher"}))
        if self.teacher and recipe.teacher.mode == "average":
            self.teacher.load_state_dict(self.student.state_dict())
            self.teacher.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher and self.recipe.teacher.mode == "average":
            self.teacher.eval()  # dropout would only add noise to the targets that it gives
            self.teacher.inputs.train(mode and self.recipe.teacher.noise)
        if self.backbone:
            self.backbone.eval()  # batches of a few frames would spoil a ResNet's batch statistics
        return self

    def by_role(self) -> dict[str, CaptionNetwork]:
        return {"student": self.student} | ({"teacher": self.teacher} if self.teacher else {})

    @property
    def final_role(self) -> str:
        """The network to keep where no validation chooses. An average is steadier than the last step."""
        return "teacher" if self.recipe.teacher.mode == "average" else "student"

    def forward(self, compute_loss: Callable[["Networks"], dict[str, Tensor]]) -> dict[str, Tensor]:
        """Compute a loss in here, because data-parallel training and autocast wrap only this call."""
        return compute_loss(self)

    def features(self, inputs: Inputs) -> dict[str, Tensor]:
        """Turn a batch's inputs into the features that the networks encode, each [items, frames, ...]."""
        device = next(self.student.parameters()).device
        inputs = {name: values.to(device) for name, values in inputs.items()}
        if self.backbone:
            return self._run_backbone(inputs["pictures"], self.backbone)
        features = {name: inputs[name].float() for name in self.recipe.model.inputs if name in inputs}
        if not (self.bridge and "text" in inputs):
            return features
        from_text = self.bridge(inputs["text"].float(), self.recipe.data.text_noise * self.training)
        if "grid" in self.recipe.model.inputs:  # Words do not say what lies where.
            from_text["grid"] = inputs["text"].new_zeros(len(inputs["text"]), *self._grid_shape).float()
        return {
            name: (torch.cat([features[name], values]) if features else values)[inputs["order"]]
            for name, values in from_text.items()
        }

    @torch.no_grad()
    def calibrate(self, inputs: Inputs) -> None:
        """Set the statistics that each network standardises its features by."""
        for name, sample in self.features(inputs).items():
            for network in self.by_role().values():
                network.inputs[name].calibrate(sample)  # type: ignore[operator]

    @torch.no_grad()
    def update_teacher(self, step: int) -> None:
        """Move an averaged teacher toward the student (MFEAM, eq. 13). `step` counts from 1 in each stage."""
        settings = self.recipe.teacher
        if self.teacher is None or settings.mode != "average":
            return
        decay = min(settings.decay, step / (step + 9)) if settings.ramp else settings.decay
        torch._foreach_lerp_(list(self.teacher.parameters()), list(self.student.parameters()), 1 - decay)

    def clip_gradients(self, norm: float) -> None:
        """Clip an independent teacher separately, so that its gradients do not shrink the student's."""
        backbone = self.backbone.parameters() if self.backbone else ()
        nn.utils.clip_grad_norm_([*self.student.parameters(), *backbone], norm)
        if self.teacher and self.recipe.teacher.mode == "independent":
            nn.utils.clip_grad_norm_(self.teacher.parameters(), norm)

    def _run_backbone(self, clips: Tensor, backbone: Backbone) -> dict[str, Tensor]:
        """Compute the features of every frame. Checkpointing saves memory at the cost of a second pass."""
        pictures = clips.flatten(0, 1)  # [items * frames, size, size, 3]
        if at_a_time := self.recipe.backbone.checkpoint_frames:
            parts = [checkpoint(backbone, part, use_reentrant=False) for part in pictures.split(at_a_time)]
        else:
            parts = [backbone(pictures)]
        return {
            name: torch.cat([part[name] for part in parts]).unflatten(0, clips.shape[:2])
            for name in self.recipe.model.inputs
        }
