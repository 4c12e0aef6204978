"""Everything with weights in a run: the student, its teacher, and what feeds them."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from limner.config import ModelConfig
from limner.networks import CaptionNetwork, build_network
from limner.networks.backbones import Backbone
from limner.training.bridge import TextBridge
from limner.training.inputs import Inputs
from limner.training.settings import Recipe


class Networks(nn.Module):
    """`backbone` is there when it trains end to end, and `bridge` when some items are captions alone."""

    def __init__(
        self, config: ModelConfig, recipe: Recipe, backbone: Backbone | None, bridge: TextBridge | None
    ) -> None:
        super().__init__()
        self.recipe, self.backbone, self.bridge = recipe, backbone, bridge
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
            self.teacher.eval()  # it gives targets, which dropout would only blur
        if self.backbone:
            self.backbone.eval()  # a few frames would spoil a ResNet's batch statistics
        return self

    def by_role(self) -> dict[str, CaptionNetwork]:
        return {"student": self.student} | ({"teacher": self.teacher} if self.teacher else {})

    def forward(self, measure: Callable[["Networks"], dict[str, Tensor]]) -> dict[str, Tensor]:
        """A loss is measured inside this call, which is what data-parallel training and autocast wrap."""
        return measure(self)

    def features(self, inputs: Inputs) -> dict[str, Tensor]:
        """What the networks encode, each as [items, frames, ...]."""
        device = next(self.student.parameters()).device
        inputs = {name: values.to(device) for name, values in inputs.items()}
        if self.backbone:
            return self._look_at(inputs["pictures"], self.backbone)
        features = {name: inputs[name].float() for name in self.recipe.model.inputs if name in inputs}
        if not (self.bridge and "text" in inputs):
            return features
        imagined = self.bridge(inputs["text"].float(), self.recipe.data.text_noise * self.training)
        return {
            name: (torch.cat([features[name], values]) if features else values)[inputs["order"]]
            for name, values in imagined.items()
        }

    @torch.no_grad()
    def calibrate(self, inputs: Inputs) -> None:
        for name, sample in self.features(inputs).items():
            for network in self.by_role().values():
                network.inputs[name].calibrate(sample)  # type: ignore[operator]

    @torch.no_grad()
    def average(self, step: int) -> None:
        """Move the teacher toward the student (MFEAM's eq. 13), after a stage's step counted from 1."""
        settings = self.recipe.teacher
        if self.teacher is None or settings.mode != "average":
            return
        decay = min(settings.decay, step / (step + 9)) if settings.ramp else settings.decay
        torch._foreach_lerp_(list(self.teacher.parameters()), list(self.student.parameters()), 1 - decay)

    def clip_gradients(self, norm: float) -> None:
        """An independent teacher is clipped by itself, so that it does not slow the student."""
        backbone = self.backbone.parameters() if self.backbone else ()
        nn.utils.clip_grad_norm_([*self.student.parameters(), *backbone], norm)
        if self.teacher and self.recipe.teacher.mode == "independent":
            nn.utils.clip_grad_norm_(self.teacher.parameters(), norm)

    def _look_at(self, clips: Tensor, backbone: Backbone) -> dict[str, Tensor]:
        pictures, at_a_time = clips.flatten(0, 1), self.recipe.backbone.checkpoint_frames
        if at_a_time:
            parts = [checkpoint(backbone, part, use_reentrant=False) for part in pictures.split(at_a_time)]
        else:
            parts = [backbone(pictures)]
        return {
            name: torch.cat([part[name] for part in parts]).unflatten(0, clips.shape[:2])
            for name in self.recipe.model.inputs
        }
