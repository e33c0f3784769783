"""The paper's MSE: how near the generator can come to a training image (Metz et al. 2017)."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.models.torch_internals import fused_adam

RATE = 0.3
BETAS = (0.9, 0.99)
EPSILON = 1e-12


def smallest_errors(generate: Callable[[Tensor], Tensor], z: Tensor, targets: Tensor, steps: int) -> Tensor:
    """The least mean squared error that Adam finds from each start in `z` (..., L) to its target (..., C, H, W).

    Adam scales each coordinate alone, so the searches in a batch cannot affect each other.
    """
    z = z.detach().clone(memory_format=torch.contiguous_format).requires_grad_()
    mean, square = torch.zeros_like(z), torch.zeros_like(z)
    best = torch.full(z.shape[:-1], torch.inf, device=z.device)
    counts = torch.arange(1, steps + 1, dtype=torch.float32, device=z.device)
    for count, rate in zip(counts, RATE * (1 - counts / (steps + 1)), strict=True):
        errors = (generate(z) - targets).square().mean((-3, -2, -1))
        best = torch.minimum(best, errors.detach())
        gradients = torch.autograd.grad(errors.sum(), z)
        fused_adam([z.detach()], gradients, [mean], [square], count, rate, BETAS, EPSILON)
    return best
