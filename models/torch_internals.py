"""Every private name of PyTorch that this package uses. Any release may change them, so each has a test.

Each docstring says why no public name will do.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

FUSED_ADAM = "_fused_adam_"  # the name under which a `DispatchMode` sees `fused_adam`


def fused_adam(
    parameters: list[Tensor],
    gradients: Sequence[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    count: Tensor,
    lr: Tensor,
    betas: tuple[float, float],
    epsilon: float,
) -> None:
    """Take Adam's step number `count`, in place and in one kernel.

    The public `torch.optim.adam.adam(fused=True)` gives the same weights, but sorts the tensors and advances a counter
    for each on every call, which makes the training of a small model 2% to 5% slower.
    """
    torch._fused_adam_(
        parameters,
        [gradient.contiguous() for gradient in gradients],
        means,
        squares,
        [],
        [count] * len(gradients),
        lr=lr,
        beta1=betas[0],
        beta2=betas[1],
        weight_decay=0.0,
        eps=epsilon,
        amsgrad=False,
        maximize=False,
    )


def get_adam_decomposition() -> dict[Any, Callable[..., None]]:
    """Return a table that makes a tracer record `fused_adam` as arithmetic, which fuses with the gradients' kernels."""

    def take_step(*tensors: list[Tensor], lr: Tensor, beta1: float, beta2: float, eps: float, **_: Any) -> None:
        parameters, gradients, means, squares, _unused, counts = tensors
        step_size, correction = lr / (1 - beta1 ** counts[0]), (1 - beta2 ** counts[0]).rsqrt()
        for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean.copy_(beta1 * mean + (1 - beta1) * gradient if beta1 else gradient)
            square.copy_(beta2 * square + (1 - beta2) * gradient.square())
            parameter.sub_(step_size * mean / (square.sqrt() * correction + eps))

    return {getattr(torch.ops.aten, FUSED_ADAM).tensor_lr: take_step}


def gradient_is_used(ctx: Any, index: int) -> bool:
    """Return whether the running backward pass uses the gradient of a custom function's input.

    The public `needs_input_grad` is fixed going forward. But a gradient penalty's first pass uses no weight's
    gradient, and its second not the image's. PyTorch's own layers ask its engine in the same way.
    """
    if not ctx.needs_input_grad[index]:
        return False
    try:
        return torch._C._will_engine_execute_node(ctx.next_functions[index][0])
    except RuntimeError:  # its answer for a leaf whose gradient `autograd.grad` is to return
        return True


class DispatchMode(TorchDispatchMode):
    """A context whose `__torch_dispatch__` sees every operation, those of a backward pass included.

    FLOPs are counted with it. The public `FlopCounterMode` ignores a convolution's groups going backward, and raises
    on a gradient penalty.
    """

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise the first operation imports the compiler, which is slow


def viewed_tensor(tensor: Tensor) -> Tensor:
    """Return the tensor that this one is a view of, or else itself. A public storage does not tell whose it is."""
    return tensor if tensor._base is None else tensor._base


def promise_to_export(condition: bool) -> None:
    """Tell `torch.export` that a condition on a size read from the data holds. It offers no other name for this."""
    torch._check(condition)
