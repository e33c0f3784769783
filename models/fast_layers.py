"""Layers that can compute just what `Up` and `Down` can, but whose parameters give the kernel in a fixed, linear way.

Adam moves every parameter at about the same rate. So scaling one direction of the kernel changes how fast that
direction is learnt, and how large it starts. Sums stand in for matrix products, which would count as the
batch's FLOPs.

`dcgan: fast` makes four changes to the DCGAN. The constants here and in backbones.py give their sizes.

- In each upsampling kernel, the part that draws a grid pattern is scaled down (`SmoothUp`).
- The critic's first kernel is scaled up, but not its mean over the taps (`WhiteningDown`).
- A narrow generator's last kernel is scaled up, since its output would otherwise stay faint for long.
- The critic's later layers, which take most of a step, have half their channels, but are not cut below 32.

Other backbones, and plug-ins' networks, stay as they are.
"""

import torch
from torch import Tensor

from .layers import Down, Up

GRID_SCALE = 0.2
MEAN_SCALE = 0.2
CRITIC_GAIN = 4.0
NARROW_CRITIC = 16  # a narrower one needs more gain, or its generator outruns it


class SmoothUp(Up):
    """Learns slowly the part of its kernel that gives odd and even pixels unequal sums, which draws a grid pattern."""

    alternating: Tensor

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(members, inputs, outputs)
        self.gain = gain
        self.register_buffer("alternating", torch.tensor([0.5, -0.5, 0.5, -0.5]), persistent=False)  # of length 1

    def unnormalised_weight(self) -> Tensor:
        weight: Tensor = self.weight  # (M, inputs, 4, 4, outputs)
        for axis, direction in ((2, self.alternating.view(4, 1, 1)), (3, self.alternating.view(4, 1))):
            along = (weight * direction).sum(axis, keepdim=True)
            weight = torch.addcmul(weight, along, direction, value=GRID_SCALE - 1)
        return weight if self.gain == 1 else self.gain * weight


class WhiteningDown(Down):
    """A critic's first layer, which attends to detail. In images the mean of a patch varies far more than the rest."""

    def unnormalised_weight(self) -> Tensor:
        mean = self.weight.mean((2, 3), keepdim=True)  # over the 4×4 taps
        gain = CRITIC_GAIN * max(1.0, NARROW_CRITIC / self.weight.shape[1])
        return gain * (self.weight - (1 - MEAN_SCALE) * mean)
