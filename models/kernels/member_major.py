"""The `triton` backend. folded.py documents the functions.

Activations are contiguous (M, B, H, W, C), with C padded by zeros so that loads are aligned and tiles are full. Weights
are padded in a copy on each use. What is not a Triton kernel is plain PyTorch, written for `torch.compile` to fuse.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import wrap_torch_function

from . import folded
from .autograd import Convolution, TransposedConvolution, cast_for_autocast
from .folded import Shape
from .operators import PRIMITIVES, normalize

MOMENTUM = 0.1  # the default of F.batch_norm


def round_channels(channels: int) -> int:
    """Return the padded count: 4 for an image, and otherwise a multiple of 16."""
    return 4 if channels <= 4 else math.ceil(channels / 16) * 16


def _pad_channels(x: Tensor, *axes: int) -> Tensor:
    """Pad the last axis and these further ones."""
    padding = []
    for axis in reversed(range(x.ndim)):
        is_padded = axis == x.ndim - 1 or axis in axes
        padding += [0, round_channels(x.shape[axis]) - x.shape[axis] if is_padded else 0]
    return F.pad(x, padding) if any(padding) else x


def pack(x: Tensor) -> Tensor:
    return _pad_channels(cast_for_autocast(x).movedim(2, -1))


def unpack(x: Tensor, members: int, channels: int) -> Tensor:
    return x[..., :channels].movedim(-1, 2)


def unpack_vectors(x: Tensor, members: int, channels: int) -> Tensor:
    return x.flatten(2)[..., :channels]


def join_batches(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat([x.movedim(2, -1) for x in (first, second)], 1).movedim(-1, 2)


def _prepare_kernel(weight: Tensor) -> Tensor:
    return cast_for_autocast(_pad_channels(weight, 1))


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    x = Convolution.apply(cast_for_autocast(x), _prepare_kernel(weight), PRIMITIVES)
    return x if bias is None else x + _pad_channels(bias)[:, None, None, None].to(x.dtype)


def convolve_transposed(x: Tensor, weight: Tensor) -> Tensor:
    return TransposedConvolution.apply(cast_for_autocast(x), _prepare_kernel(weight), PRIMITIVES)


def apply_linear(x: Tensor, weight: Tensor, bias: Tensor | None, inputs: Shape, outputs: Shape) -> Tensor:
    members, (channels, height, width) = len(weight), outputs
    weight = weight.reshape(members, height * width, channels, -1, inputs[0])
    if weight.shape[1:3] == (1, 1):  # a critic's score: this fuses with its neighbours, and a matrix product does not
        x = (x.flatten(2) * _pad_channels(weight).view(members, 1, -1)).sum(2)
        x = _pad_channels(x[..., None])
    else:
        x = torch.bmm(x.flatten(2), _pad_channels(weight, 2).flatten(3).flatten(1, 2).mT)
    x = x.unflatten(2, (height, width, -1))
    return x if bias is None else x + _pad_channels(bias.view(members, 1, height, width, channels)).to(x.dtype)


class Normalization(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, affine: Tensor, parts: int, slope: float) -> tuple[Tensor, Tensor]:
        output, moments = normalize(x, affine, parts, slope)
        ctx.save_for_backward(x, affine, moments)
        ctx.mark_non_differentiable(moments)
        ctx.options = parts, slope
        return output, moments

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError("the BatchNorm kernel has no second derivative")
        x, affine, moments = ctx.saved_tensors
        for_x, for_affine = normalize(x, affine, *ctx.options, gradients[0], moments)
        return for_x, for_affine.sum(1), None, None


def normalize_batch_folded(x: Tensor, tensors: Sequence[Tensor], training: bool, parts: int, slope: float) -> Tensor:
    """`normalize_batch` through the other backend."""
    members, channels = tensors[0].shape
    x = folded.normalize_batch(folded.pack(unpack(x, members, channels)), tensors, training, parts, slope)
    return pack(folded.unpack(x, members, channels))


@wrap_torch_function(lambda x, *_: (x,))  # so that `WeightedBatchNorm` can replace it
def normalize_batch(x: Tensor, tensors: Sequence[Tensor], training: bool, parts: int, slope: float) -> Tensor:
    if not training:
        return normalize_batch_folded(x, tensors, training, parts, slope)
    mean, variance, scale, shift = tensors
    output, moments = Normalization.apply(x, _pad_channels(torch.stack([scale, shift], 1)), parts, slope)
    count = math.prod(x.shape[1:4]) // parts
    for part in moments[..., : mean.shape[1]].unbind(1):
        mean.lerp_(part[:, 0], MOMENTUM)
        variance.lerp_(part[:, 1] * (count / (count - 1)), MOMENTUM)
    return output


def upsample(x: Tensor) -> Tensor:
    return x[:, :, :, None, :, None].expand(-1, -1, -1, 2, -1, 2, -1).flatten(4, 5).flatten(2, 3)


def downsample(x: Tensor) -> Tensor:
    return x.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).mean((3, 5))
