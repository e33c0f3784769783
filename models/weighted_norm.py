"""BatchNorm over a batch whose samples count unequally, for a critic that all members share.

Every member brings the same number of samples, but the data has its classes in the shares π. Weighting by π gives the
statistics that a conditional GAN's critic gets from a batch of the data.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .kernels import member_major


class WeightedBatchNorm(TorchFunctionMode):
    """Within this context BatchNorm weighs sample n by `shares[n % M]`. It reaches a plug-in's layers too."""

    def __init__(self, shares: Tensor) -> None:
        super().__init__()
        self.shares = shares

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.batch_norm:
            func = self._batch_norm
        elif func is member_major.normalize_batch:
            with self:
                return member_major.normalize_batch_folded(*args)
        return func(*args, **(kwargs or {}))

    def _batch_norm(
        self,
        x: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        """`x` is (B·M, C, ...). The running statistics stay as they are, since a critic is never evaluated."""
        if not training:
            return F.batch_norm(x, running_mean, running_var, weight, bias, training, momentum, eps)
        members, channels = len(self.shares), x.shape[1]
        values = x.to(torch.promote_types(x.dtype, torch.float32))
        values = values.unflatten(0, (-1, members)).unsqueeze(-1).flatten(3)  # (B, M, C, positions)

        def mean(of: Tensor) -> Tensor:
            return (self.shares[:, None] * of.mean((0, 3))).sum(0).view(channels, 1)

        centred = values - mean(values)
        normalised = centred * (mean(centred.square()) + eps).rsqrt()
        if weight is not None:
            normalised = normalised * weight.view(channels, 1)
        if bias is not None:
            normalised = normalised + bias.view(channels, 1)
        return normalised.reshape(x.shape).to(x.dtype)
