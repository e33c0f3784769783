"""A comparison of the Triton kernels with PyTorch's, at the shapes that a model uses."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..torch_internals import DispatchMode
from . import folded, operators

TOLERANCE = 0.01  # in relative norm. Rounding a result to bfloat16 gives 0.002

Pair = tuple[Tensor, Tensor]


def _fold(x: Tensor) -> Tensor:
    return folded.pack(x.float().movedim(-1, 2))


def _unfold(x: Tensor, members: int) -> Tensor:
    return folded.unpack(x, members, -1).movedim(2, -1)


def _convolve(fine: Tensor, weight: Tensor, slope: float = 1.0) -> Tensor:
    return F.leaky_relu(_unfold(folded.PRIMITIVES.convolve(_fold(fine), weight.float()), len(weight)), slope)


def _convolve_transposed(coarse: Tensor, weight: Tensor, gate: Tensor | None = None, slope: float = 1.0) -> Tensor:
    fine = _unfold(folded.PRIMITIVES.convolve_transposed(_fold(coarse), weight.float()), len(weight))
    return fine if gate is None else torch.where(gate > 0, fine, slope * fine)


def _compute_weight_gradient(coarse: Tensor, fine: Tensor, size: int) -> Tensor:
    weight_shape = torch.Size([len(coarse), coarse.shape[4], size, size, fine.shape[4]])
    return folded.PRIMITIVES.compute_weight_gradient(_fold(coarse), _fold(fine), weight_shape)


def _compare_normalization(x: Tensor, affine: Tensor, parts: int, slope: float, *_: Tensor) -> Iterator[Pair]:
    """Yield the output and both gradients."""
    gradient = torch.randn_like(x) + x
    output, moments = operators.normalize(x, affine, parts, slope)
    for_x, for_affine = operators.normalize(x, affine, parts, slope, gradient, moments)

    def normalize(x: Tensor, affine: Tensor) -> Tensor:
        running_statistics = torch.ones_like(affine.transpose(0, 1), memory_format=torch.contiguous_format)
        tensors = [*running_statistics, *affine.transpose(0, 1).contiguous()]
        return _unfold(folded.normalize_batch(_fold(x), tensors, True, parts, slope), len(x))

    inputs = x.float().requires_grad_(), affine.requires_grad_()
    with torch.enable_grad():
        expected = normalize(*inputs)
    expected_gradients = torch.autograd.grad(expected, inputs, gradient.float())
    yield from zip((output, for_x, for_affine.sum(1)), (expected, *expected_gradients), strict=True)


def _compare(operator: Any, arguments: tuple) -> Iterator[Pair]:
    """Yield each result of an operator beside PyTorch's."""
    if operator is operators.normalize:
        yield from _compare_normalization(*arguments)
    elif operator is operators.compute_partial_weight_gradients:
        yield operator(*arguments).sum(0), _compute_weight_gradient(*arguments)
    else:
        reference = _convolve if operator is operators.convolve else _convolve_transposed
        yield operator(*arguments), reference(*arguments)


@torch.no_grad()
def verify_operator(operator: Any, arguments: tuple) -> None:
    """Raise `ArithmeticError` unless an operator agrees with PyTorch on random tensors of these shapes."""
    arguments = tuple(torch.randn_like(x) if isinstance(x, Tensor) else x for x in arguments)
    with torch.autocast(arguments[0].device.type, enabled=False):
        for actual, expected in _compare(operator, arguments):
            error = float((actual - expected).norm() / expected.norm())
            if not error <= TOLERANCE:
                shapes = " and ".join(str(tuple(x.shape)) for x in arguments[:2])
                raise ArithmeticError(f"{operator.name()} has a relative error of {error:.2g} on shapes {shapes}")


class OperatorRecorder(DispatchMode):
    """Within this context, collects the arguments of each distinct call of a Triton operator."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[tuple, tuple] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace == operators.NAMESPACE:
            self.calls[func, *(x.shape if isinstance(x, Tensor) else x for x in args)] = args
        return func(*args, **(kwargs or {}))


def verify_kernels(work: Callable[[], object]) -> None:
    """Run `work`, and verify each Triton operator at each shape with which it was called."""
    with OperatorRecorder() as recorder:
        work()
    for (operator, *_), arguments in recorder.calls.items():
        verify_operator(operator, arguments)
