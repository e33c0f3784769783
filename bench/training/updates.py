"""One update: the model's own `Update`, with the recipe's clipping, precision and moving average around it.

It reads nothing back from the device, so a CUDA graph can replay it.
"""

import torch
from torch import Tensor

from bench.models import Step
from bench.models.kernels import Kernels, use_kernels

from .schedule import Kind
from .state import TrainingState
from .step import BatchStep


def to_signed(x: Tensor) -> Tensor:
    """(..., H, W, C) as stored -> (..., C, H, W) as networks see it: images in [−1, 1], points as they are."""
    x = x.movedim(-1, -3)
    return x.to(torch.get_default_dtype()).div_(127.5).sub_(1) if x.dtype == torch.uint8 else x


@torch.no_grad()
def clip(parameters: list[Tensor], bound: float) -> None:
    for parameter in parameters:
        parameter.clamp_(-bound, bound)


class Updates(TrainingState):
    kernels: Kernels = "torch"

    def run(self, kind: Kind, real: Tensor, y: Tensor) -> None:
        """`real` is (M, B, H, W, C) as stored, and `y` its classes."""
        if kind.critic and self.recipe.clip:
            clip(self.optimisers["critic"].parameters, self.recipe.clip)
        step: Step = BatchStep(self, kind, to_signed(real), y)
        with self.autocast(enabled=True), use_kernels(self.kernels):
            self.gan.update(step)
        if kind.generator and self.average is not None:
            self.average.follow(self.gan.generator)
