"""Derivatives of a convolution, to any order, from a backend's three primitives.

The convolution, its transpose and its weight gradient are the partial derivatives of one trilinear form, so the
gradients of each are the other two. PyTorch's own second derivative, which gradient penalties need, loops over groups.

`weight` is (M, coarse channels, size, size, fine channels) in either direction. The padding is 1. A kernel of size 4
has stride 2, so `fine` has twice the side of `coarse`. One of size 3 has stride 1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..torch_internals import gradient_is_used

STRIDES = {3: 1, 4: 2}  # by kernel size


class Primitives(NamedTuple):
    convolve: Callable[[Tensor, Tensor], Tensor]  # (fine, weight) -> coarse
    convolve_transposed: Callable[[Tensor, Tensor], Tensor]  # (coarse, weight) -> fine
    compute_weight_gradient: Callable[[Tensor, Tensor, torch.Size], Tensor]  # (coarse, fine, weight's shape) -> weight


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fine: Tensor, weight: Tensor, primitives: Primitives) -> Tensor:
        ctx.save_for_backward(fine, weight)
        ctx.primitives = primitives
        return primitives.convolve(fine, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (coarse,), (fine, weight) = gradients, ctx.saved_tensors
        return (
            TransposedConvolution.apply(coarse, weight, ctx.primitives) if gradient_is_used(ctx, 0) else None,
            _compute_weight_gradient(coarse, fine, weight.shape, ctx.primitives) if gradient_is_used(ctx, 1) else None,
            None,
        )


class TransposedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, coarse: Tensor, weight: Tensor, primitives: Primitives) -> Tensor:
        ctx.save_for_backward(coarse, weight)
        ctx.primitives = primitives
        return primitives.convolve_transposed(coarse, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (fine,), (coarse, weight) = gradients, ctx.saved_tensors
        return (
            Convolution.apply(fine, weight, ctx.primitives) if gradient_is_used(ctx, 0) else None,
            _compute_weight_gradient(coarse, fine, weight.shape, ctx.primitives) if gradient_is_used(ctx, 1) else None,
            None,
        )


class WeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, coarse: Tensor, fine: Tensor, weight_shape: torch.Size, primitives: Primitives) -> Tensor:
        ctx.save_for_backward(coarse, fine)
        ctx.primitives = primitives
        return primitives.compute_weight_gradient(coarse, fine, weight_shape)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (weight,), (coarse, fine) = gradients, ctx.saved_tensors
        return (
            Convolution.apply(fine, weight, ctx.primitives) if gradient_is_used(ctx, 0) else None,
            TransposedConvolution.apply(coarse, weight, ctx.primitives) if gradient_is_used(ctx, 1) else None,
            None,
            None,
        )


def _compute_weight_gradient(coarse: Tensor, fine: Tensor, weight_shape: torch.Size, primitives: Primitives) -> Tensor:
    if torch.is_grad_enabled():
        return WeightGradient.apply(coarse, fine, weight_shape, primitives)
    return primitives.compute_weight_gradient(coarse, fine, weight_shape)  # `apply` takes 1% of a small step on a CPU


def cast_for_autocast(x: Tensor) -> Tensor:
    """Return `x` in the dtype of autocast, if that is enabled. Autocast does not reach inside a custom gradient."""
    if x.is_meta or not torch.is_autocast_enabled(x.device.type):
        return x
    return x.to(torch.get_autocast_dtype(x.device.type))
