"""Differentiable augmentation (Zhao et al. 2020). Images are (M, B, C, H, W), and each has its own draws."""

from collections.abc import Iterable

import torch
from torch import Tensor

PIXEL_AXES = (3, 4)


def _integers(x: Tensor, low: int, high: int) -> Tensor:
    """For each image, one from low to high inclusive."""
    return torch.randint(low, high + 1, (*x.shape[:2], 1, 1, 1), device=x.device)


def _positions(x: Tensor, axis: int) -> Tensor:
    return torch.arange(x.shape[axis], device=x.device).view(-1, *[1] * (x.ndim - 1 - axis))


def colour(x: Tensor) -> Tensor:
    """Brightness by ±0.5, then saturation times 0 to 2, then contrast times 0.5 to 1.5."""
    brightness, saturation, contrast = torch.rand(3, *x.shape[:2], 1, 1, 1, device=x.device)
    x = x + (brightness - 0.5)
    x = torch.lerp(x.mean(2, keepdim=True), x, 2 * saturation)
    return torch.lerp(x.mean((2, 3, 4), keepdim=True), x, contrast + 0.5)


def translation(x: Tensor) -> Tensor:
    """By up to an eighth of the side each way, filled with zeros."""
    for axis in PIXEL_AXES:
        side = x.shape[axis]
        reach = (side + 4) // 8
        source = _positions(x, axis) + _integers(x, -reach, reach)
        # Wrapped, it reads each pixel once. So the gradient adds nothing up, and is reproducible on CUDA.
        wrapped = source % side
        x = x.gather(axis, wrapped.expand_as(x)) * (wrapped == source)
    return x


def cutout(x: Tensor) -> Tensor:
    """Zeros in a square of half the side, whose centre lies anywhere in the image."""
    outside = []
    for axis in PIXEL_AXES:
        side = x.shape[axis]
        hole = (side + 1) // 2
        offset = _positions(x, axis) - _integers(x, 0, side - hole % 2) + hole // 2
        outside.append((offset < 0) | (offset >= hole))
    return x * (outside[0] | outside[1])


AUGMENTATIONS = {"colour": colour, "translation": translation, "cutout": cutout}


def augmented(x: Tensor, names: Iterable[str]) -> Tensor:
    for name in names:
        if x.shape[-1] == 1:
            raise ValueError("train.augment needs images, and these data are 2-D points")
        x = AUGMENTATIONS[name](x)
    return x
