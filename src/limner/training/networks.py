"""The student and its teacher, and the cross-entropy stage's loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.config import PAD, ModelConfig
from limner.models import CaptionNetwork, build_network
from limner.training.batches import Batch
from limner.training.settings import TeacherSettings


class Networks(nn.Module):
    def __init__(self, config: ModelConfig, settings: TeacherSettings) -> None:
        super().__init__()
        self.settings = settings
        self.student = build_network(config.model_copy(update={"network": "student"}))
        self.teacher: CaptionNetwork | None = None
        if settings.mode != "none":
            self.teacher = build_network(config.model_copy(update={"network": "teacher"}))
        if self.teacher and settings.mode == "average":
            self.teacher.load_state_dict(self.student.state_dict())
            self.teacher.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> "Networks":
        super().train(mode)
        if self.teacher and self.settings.mode == "average":
            self.teacher.eval()  # it gives targets, which dropout would only blur
        return self

    def by_role(self) -> dict[str, CaptionNetwork]:
        return {"student": self.student} | ({"teacher": self.teacher} if self.teacher else {})

    def calibrate(self, features: dict[str, Tensor]) -> None:
        for network in self.by_role().values():
            for name, sample in features.items():
                network.inputs[name].calibrate(sample)  # type: ignore[operator]

    def forward(self, batch: Batch, label_smoothing: float) -> Tensor:
        """The loss per token: cross-entropy (eq. 14 of MFEAM) and distillation (eq. 12)."""
        logits = self.student(batch.features, batch.inputs)
        loss = _cross_entropy(logits, batch.targets, label_smoothing)
        learns_alone = self.settings.mode == "independent"
        if self.teacher is None or not (learns_alone or self.settings.weight):
            return loss
        teacher_logits = self.teacher(batch.features, batch.inputs)
        if learns_alone:
            loss = loss + _cross_entropy(teacher_logits, batch.targets, label_smoothing)
        gap = distillation_loss(
            logits, teacher_logits.detach(), batch.targets != PAD, self.settings.distillation
        )
        return loss + self.settings.weight * gap

    @torch.no_grad()
    def average(self, step: int) -> None:
        """Move the teacher toward the student (eq. 13), after the step counted from 1."""
        if self.teacher is None or self.settings.mode != "average":
            return
        decay = min(self.settings.decay, step / (step + 9)) if self.settings.ramp else self.settings.decay
        torch._foreach_lerp_(list(self.teacher.parameters()), list(self.student.parameters()), 1 - decay)


def distillation_loss(student: Tensor, teacher: Tensor, is_word: Tensor, target: str) -> Tensor:
    """The squared error between two sets of logits [captions, length, vocabulary], over real words."""
    if target == "probabilities":
        errors = (student.softmax(dim=-1) - teacher.softmax(dim=-1)).square().sum(dim=-1)
    else:
        errors = (student - teacher).square().mean(dim=-1)
    return (errors * is_word).sum() / is_word.sum()


def _cross_entropy(logits: Tensor, targets: Tensor, label_smoothing: float) -> Tensor:
    return functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), ignore_index=PAD, label_smoothing=label_smoothing
    )
